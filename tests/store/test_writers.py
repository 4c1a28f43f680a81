import fcntl
import subprocess
import sys

import pytest

from paceline.base.errors import Unavailable
from paceline.store import writers
from tests.support.waiting import wait_until

OTHER = """
import sys
from paceline.store.writers import Writers
with Writers(sys.argv[1], 60).turn():
    print("writing", flush=True)
    sys.stdin.read()
"""


def other_writer(path):
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, "-c", OTHER, path], stdin=pipe, stdout=pipe)


def test_a_writer_in_a_loop_lets_a_waiting_process_go_first(tmp_path, monkeypatch):
    monkeypatch.setattr(writers, "_DEFER_S", 30)
    path = str(tmp_path / "store.db")
    ours = writers.Writers(path, timeout_s=0)
    with (tmp_path / "store.db-turns").open("w") as file:

        def is_next():
            if not writers._lock(file.fileno(), writers._NEXT, 0):
                return True
            fcntl.lockf(file, fcntl.LOCK_UN, 1, writers._NEXT)
            return False

        with ours.turn():
            other = other_writer(path)
            wait_until(is_next)
        with other, pytest.raises(Unavailable, match="locked"), ours.turn():
            pass


def test_a_killed_writer_keeps_nobody_out(tmp_path):
    path = str(tmp_path / "store.db")
    with other_writer(path) as other:
        assert other.stdout.readline() == b"writing\n"
        other.kill()
    with writers.Writers(path, timeout_s=0).turn():
        pass
