"""APScheduler's side, in an environment of its own under build/."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

HERE = Path(__file__).parent
BUILD = HERE.parents[1] / "build/apscheduler"


class _Instance:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self._input, self._output = process.stdin, process.stdout

    def first_due(self) -> float:
        """Waits until it has added its jobs."""
        return float(self._output.readline())

    def run_until(self, time: float) -> None:
        print(time, file=self._input, flush=True)

    def outcome(self) -> tuple[float, list[tuple[str, float, float]]]:
        """When it set off, and its runs."""
        resumed_at, runs = json.loads(self._output.readline())
        return resumed_at, runs


def shared(url: str, count: int, seconds: int) -> Counter[tuple[str, int]]:
    url = url.replace("postgresql:", "postgresql+psycopg:")
    with _instance(url, count, every_s=1, lead_s=5) as one:
        first = one.first_due()
        with _instance(url, 0) as other:
            other.first_due()
            for instance in (one, other):
                instance.run_until(first + seconds)
            runs = one.outcome()[1] + other.outcome()[1]
    return Counter((name, int(due)) for name, due, _ in runs)


def steady(api: Any, seconds: int) -> list[float]:
    """On the half second, so that it takes no core from Paceline's run, nor loses one to it."""
    with _instance(None, 1, every_s=1, lead_s=5.5, api_url=api.url) as instance:
        instance.run_until(instance.first_due() + seconds)
        runs = sorted(instance.outcome()[1])
    return [call.at - due for call, (_, due, _) in zip(api.calls, runs, strict=False)]


@contextmanager
def crowd(count: int) -> Iterator[Callable[[], list[float]]]:
    """Starts adding overdue jobs, which is slow. The function lets them go, all at once."""

    def run() -> list[float]:
        instance.run_until(instance.first_due() + 1)
        resumed_at, runs = instance.outcome()
        return [started_at - resumed_at for _, _, started_at in runs]

    # They repeat hourly, so that each is rescheduled, and not deleted.
    with _instance(None, count, every_s=3600, lead_s=-5) as instance:
        yield run


@contextmanager
def _instance(
    url: str | None, count: int, every_s: int = 1, lead_s: float = 0, api_url: str = ""
) -> Iterator[_Instance]:
    with TemporaryDirectory() as scratch:
        plan = [url or f"sqlite:///{scratch}/jobs.db", count, every_s, lead_s, api_url]
        command = [str(python()), "-P", str(HERE / "peer.py"), json.dumps(plan)]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
            try:
                yield _Instance(process)
            finally:
                process.kill()


@cache
def python() -> Path:
    if not (BUILD / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", BUILD], check=True)
        wanted = ["apscheduler>=3.11,<4", "sqlalchemy", "psycopg[binary]"]
        subprocess.run([str(BUILD / "bin/pip"), "install", "-q", *wanted], check=True)
        (BUILD / "installed").touch()
    return BUILD / "bin/python"
