"""Makes the files in v1/ again: python -m tests.store.released.make CHECKOUT

CHECKOUT holds commit 09379ca, with its own .venv. Its code fills a store on each database, by
running v1/fill.py, and this script dumps them. The tests read only what it writes.
"""

import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.postgres import Postgres

V1 = Path(__file__).resolve().parent / "v1"


def fill(checkout, name, database_url):
    command = [checkout / ".venv/bin/python", V1 / "fill.py", database_url]
    with (V1 / f"{name}.json").open("w") as record:
        # A run stores the path of its file, which should not be a path of this machine.
        subprocess.run(command, stdout=record, cwd="/", check=True)


def main(checkout):
    with tempfile.TemporaryDirectory() as scratch:
        fill(checkout, "sqlite", f"sqlite:///{scratch}/store.db")
        with closing(sqlite3.connect(f"{scratch}/store.db")) as connection:
            (V1 / "sqlite.sql").write_text("\n".join(connection.iterdump()) + "\n")
    with Postgres() as postgres:
        fill(checkout, "postgres", url := postgres.new_database())
        (V1 / "postgres.sql").write_text(postgres.dump(url))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
