"""The two examples at scale: a workbook to a workbook, and prompts on a budget.

`python -m benchmarks.sheets ROWS` runs it at another size. Both call the prompts example's stand-in
API with no delay, since Django's development server would be all that was measured.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.files import measure
from benchmarks.harness import free_port, print_table, server
from paceline.files.write import write_table

EXAMPLES = Path(__file__).parents[1] / "examples"


def leads(count: int) -> Iterator[list[str]]:
    yield ["Customer No", "Email", "Phone", "Employees", "Signed Up", "Tags"]
    for n in range(count):
        phone, day = f"+44 20 {n}" * (n % 2), f"{n % 28 + 1:02}/02/2024"
        yield [f"{n:07}", f" User{n}@Example.com", phone, f"{n % 5000:,}", day, "new;retail"]


def rows(scratch: Path, count: int) -> Iterator[tuple[str, ...]]:
    prompts = shutil.copytree(EXAMPLES / "prompts", scratch / "prompts")
    subprocess.run([sys.executable, "make_reviews.py", str(count)], cwd=prompts, check=True)
    command = "send reviews.csv --to label --budget $100 --results labels.csv"
    pick = "--pick=label=choices.0.message.content.label"
    yield f"{count:,} prompts, CSV to CSV", *measure(prompts, *command.split(), pick)

    crm = shutil.copytree(EXAMPLES / "spreadsheet", scratch / "spreadsheet")
    write_table(crm / "leads.xlsx", leads(count))
    command = "send leads.xlsx --to crm --id customer_no --duplicates last --skip-invalid"
    files = "--results out.xlsx --pick new_id=id --failed fix.xlsx"
    yield f"{count:,} leads, xlsx to xlsx", *measure(crm, *command.split(), *files.split())


def main(*counts: int) -> None:
    def all_rows() -> Iterator[tuple[str, ...]]:
        for count in counts or (20_000, 200_000):
            with tempfile.TemporaryDirectory() as scratch:
                yield from rows(Path(scratch), count)

    port = free_port()
    os.environ["LLM_URL"] = os.environ["CRM_URL"] = f"http://127.0.0.1:{port}"
    with server([sys.executable, EXAMPLES / "prompts/model_api.py", port, 0], port):
        print_table(("one `send`", "time", "CPU", "peak memory"), all_rows())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
