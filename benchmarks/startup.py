"""How long a person waits after typing a command."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness import demo_api, folder_with_users, get_json, paceline, print_table

RUNS = 7


def help_s() -> float:
    started = time.time()
    paceline(Path.cwd(), "--help")
    return time.time() - started


def first_call_s() -> float:
    with demo_api("--limit", 1000) as api, folder_with_users(100) as folder:
        started = time.time()
        paceline(folder, "send", "users.jsonl", "--to", f"{api}/create-user")
        return float(get_json(f"{api}/users")["first_call_at"]) - started


def first_submit_s() -> float:
    """A whole program that submits one job, to a store that exists."""
    program = [sys.executable, "-c", "import paceline; paceline.Client().submit('users', {})"]
    with folder_with_users(0) as folder:
        (folder / "paceline.toml").write_text('[targets.users]\nurl = "http://127.0.0.1/"\n')
        subprocess.run(program, cwd=folder, check=True)
        started = time.time()
        subprocess.run(program, cwd=folder, check=True)
        return time.time() - started


def main() -> None:
    measures = {
        "`paceline --help`": help_s,
        "`paceline send`, to the first call": first_call_s,
        "`import paceline`, to a first `submit`": first_submit_s,
    }
    print_table(
        ("", f"median of {RUNS}"),
        (
            (name, f"{statistics.median(measure() for _ in range(RUNS)):.2f} s")
            for name, measure in measures.items()
        ),
    )
