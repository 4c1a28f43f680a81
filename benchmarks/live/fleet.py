"""Eight calling processes that start together."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

PROCESSES = 8
_CALLERS = Path(__file__).with_name("callers.py")


class Result(NamedTuple):
    errors: int
    seconds: float
    cpu_s: float


class Fleet:
    def __init__(self, processes: list[subprocess.Popen[str]]) -> None:
        self._processes = processes

    def wait_until_ready(self) -> None:
        for process in self._processes:
            assert process.stdout
            if process.stdout.readline() != "ready\n":
                raise RuntimeError(f"a caller failed: {process.communicate()[1]}")

    def start(self) -> None:
        for process in self._processes:
            print(file=process.stdin, flush=True)

    def wait(self) -> Result:
        ends = [json.loads(process.communicate()[0]) for process in self._processes]
        seconds = max(end["ended_at"] for end in ends) - min(end["began_at"] for end in ends)
        errors, cpu_s = (sum(end[name] for end in ends) for name in ("errors", "cpu_s"))
        return Result(errors, seconds, cpu_s)


@contextmanager
def fleet(
    python: Sequence[object], client: str, url: str, calls: int, warm_up: int = 0
) -> Iterator[Fleet]:
    """The processes divide `calls` among them, in a folder of their own."""
    with TemporaryDirectory() as folder, ExitStack() as stack:
        processes = []
        for number in range(PROCESSES):
            share = len(range(number, calls, PROCESSES))
            command = list(map(str, (*python, _CALLERS, client, url, share, warm_up)))
            pipe = subprocess.PIPE
            process = subprocess.Popen(
                command, cwd=folder, stdin=pipe, stdout=pipe, stderr=pipe, text=True
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.terminate)
        yield Fleet(processes)
