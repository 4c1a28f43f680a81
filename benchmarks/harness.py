"""Servers, scratch folders and tables, for all the benchmarks."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import requests

PACELINE = str(Path(sys.executable).with_name("paceline"))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def server(
    command: Sequence[object],
    port: int,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a command for as long as the block lasts, from when its port opens."""
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            list(map(str, command)), cwd=cwd, env=env, stdout=log, stderr=log
        ) as child,
    ):
        try:
            while not is_listening(port):
                if child.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(f"{command[0]} did not start: {log.read()}")
                time.sleep(0.02)
            yield child
        finally:
            child.terminate()


@contextmanager
def demo_api(*options: object) -> Iterator[str]:
    port = free_port()
    with server([sys.executable, "-m", "rate_limited_app", "--port", port, *options], port):
        yield f"http://127.0.0.1:{port}"


def make_certificate(folder: Path) -> tuple[Path, Path]:
    """Returns a self-signed certificate for 127.0.0.1, and its key."""
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem"
    make += " -out ca.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(make.split(), cwd=folder, check=True, capture_output=True)
    return folder / "ca.pem", folder / "key.pem"


def get_json(url: str) -> Any:
    return requests.get(url, timeout=60).json()


@contextmanager
def folder_with_users(count: int) -> Iterator[Path]:
    """A scratch folder that holds users.jsonl."""
    with tempfile.TemporaryDirectory() as scratch:
        with Path(scratch, "users.jsonl").open("w") as file:
            file.writelines(json.dumps(user(number)) + "\n" for number in range(count))
        yield Path(scratch)


def user(number: int) -> dict[str, Any]:
    return {"id": number, "name": f"User {number}", "email": f"user{number}@example.com"}


def paceline(folder: Path, *arguments: object, env: Mapping[str, str] | None = None) -> str:
    command = [PACELINE, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"paceline exited {done.returncode}: {done.stdout}{done.stderr}")
    return done.stdout


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, a row at a time."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
