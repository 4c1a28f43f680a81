"""Replaces a running deployment with a newer release, as the script does, while jobs flow."""

import itertools
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from paceline.broker import topology
from paceline.broker.messages import Message
from tests.deploy.gcloud_stand_in import parse

NEW_COLUMN = "added_by_the_next_release"
_AFTER_THE_LIST = "\n\ndef is_current("
_ADD_COLUMN = f"""
MIGRATIONS += (Migration(lambda c: c.exec_driver_sql("ALTER TABLE jobs ADD {NEW_COLUMN} text"), 1),)
"""


def next_release(uploads):
    """A copy that has one more migration, and whose calls say that they are its own."""
    release = shutil.copytree(uploads, uploads.with_name("next-release"))
    for name, old, new in (
        ("paceline/store/migrations/__init__.py", _AFTER_THE_LIST, _ADD_COLUMN + _AFTER_THE_LIST),
        ("paceline.toml", "/flow/old", "/flow/new"),
    ):
        files = list(release.glob(f"*/{name}"))
        assert files, name
        for file in files:
            assert old in file.read_text()
            file.write_text(file.read_text().replace(old, new))
    return release


def deployed_in_order(calls):
    """The name and flags of each of the script's deploys."""
    return {
        words[0] if command == "run deploy" else Path(words[0]).parent.name: flags
        for command, words, flags in map(parse, calls)
        if command == "run deploy" or (command == "app deploy" and "version" in flags)
    }


@contextmanager
def flowing(broker):
    """Publishes jobs, and yields a list of their numbers that grows as it does.

    The odd ones are due a little later, so they take the task queue and the dispatcher. A lane gets
    only a few, so an instance that is sent nothing more runs out of work.
    """
    published, stopped = [], threading.Event()

    def publish():
        for n in itertools.takewhile(lambda _: not stopped.wait(0.1), itertools.count()):
            run_at = datetime.now(UTC) + timedelta(seconds=0.3 * (n % 2))
            attributes = {"target": "flow", "key": str(n // 4), "run_at": run_at.isoformat()}
            broker.publish(topology.JOBS, Message(json.dumps({"n": n}).encode(), attributes))
            published.append(n)

    with ThreadPoolExecutor(1) as thread:
        publishing = thread.submit(publish)
        try:
            yield published
        finally:
            stopped.set()
        publishing.result()
