"""How long a person waits after typing a command."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import demo_api, folder_with_users, get_json, paceline, print_table

RUNS = 7
_ONE_SUBMIT = """
import time
started = time.time()
import paceline
paceline.Client().submit("users", {})
print(time.time() - started)
"""


def help_s() -> float:
    started = time.time()
    paceline(Path.cwd(), "--help")
    return time.time() - started


def first_call_s() -> float:
    with demo_api("--limit", 1000) as api, folder_with_users(100) as folder:
        started = time.time()
        paceline(folder, "send", "users.jsonl", "--to", f"{api}/create-user")
        return float(get_json(f"{api}/users")["first_call_at"]) - started


def one_submit_s() -> tuple[float, float]:
    """To a store that exists: from `import paceline` to the job's return, and the whole program."""
    program = [sys.executable, "-c", _ONE_SUBMIT]
    with folder_with_users(0) as folder:
        (folder / "paceline.toml").write_text('[targets.users]\nurl = "http://127.0.0.1/"\n')
        subprocess.check_output(program, cwd=folder)
        started = time.time()
        return float(subprocess.check_output(program, cwd=folder)), time.time() - started


def main() -> None:
    measures: dict[str, Callable[[], float]] = {
        "`paceline --help`": help_s,
        "`paceline send`, to the first call": first_call_s,
        "`import paceline`, to a first `submit`": lambda: one_submit_s()[0],
        "that whole program, with Python's start and exit": lambda: one_submit_s()[1],
    }
    print_table(
        ("", f"median of {RUNS}"),
        (
            (name, f"{statistics.median(measure() for _ in range(RUNS)):.2f} s")
            for name, measure in measures.items()
        ),
    )
