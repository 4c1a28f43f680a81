"""Writes a run's results, a line per record, in input order."""

import csv
import io
import os
import re
import secrets
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Final, Protocol

import msgspec

from paceline.base.errors import InputError, Unavailable
from paceline.files.options import STANDARD_STREAM
from paceline.jobs import payloads
from paceline.jobs.records import Job

_SUFFIXES: Final = (".jsonl", ".ndjson", ".json", ".csv", "")
_OUTCOME: Final = ("id", "state", "status", "attempts")
_IF_SET: Final = ("cause", "detail", "truncated", "uncertain", "pruned")
_FORMULA: Final = re.compile(r"\s*[-=+@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
_NEGATIVE: Final = re.compile(r"-\d+(\.\d+)?")


class Layout(Protocol):
    """The columns of the file that was sent."""

    @property
    def columns(self) -> tuple[str, ...]: ...

    @property
    def tabular(self) -> bool: ...


def check_destination(path: Path, source: Path) -> None:
    """Before anything is sent."""
    if path == STANDARD_STREAM:
        return
    with suppress(OSError):
        read = os.fstat(0) if source == STANDARD_STREAM else source.stat()
        if stat.S_ISREG(read.st_mode) and os.path.samestat(read, path.stat()):
            raise InputError(f"the results would overwrite the input, {path}")
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"results are written as .jsonl, .json or .csv; {path} is none of those")
    if not _is_stream(path) and (path.is_dir() or not os.access(path.resolve().parent, os.W_OK)):
        why = "it is a folder" if path.is_dir() else "its folder is missing or read-only"
        raise InputError(f"cannot write the results to {path}: {why}")


def write_results(path: Path, layout: Layout, jobs: Iterable[Job], as_csv: bool = False) -> None:
    suffix = path.suffix.lower()
    with _replacing(path) as file:
        if as_csv or suffix == ".csv":
            # Without the byte-order mark, Excel takes the file for the local code page.
            encoding = "utf-8" if path == STANDARD_STREAM else "utf-8-sig"
            text = io.TextIOWrapper(file, encoding, newline="")
            csv.writer(text, quoting=csv.QUOTE_ALL).writerows(_table(layout, jobs))
            text.detach()
            return
        lines = (payloads.encode(_line(layout, job)) for job in jobs)
        if suffix == ".json":
            file.write(b"[")
            file.writelines((b",\n" if n else b"\n") + line for n, line in enumerate(lines))
            file.write(b"\n]\n")
        else:
            file.writelines(line + b"\n" for line in lines)


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """An earlier file stays as it is until the new one is whole."""
    if path == STANDARD_STREAM:
        yield sys.stdout.buffer
        return
    real = path.resolve()
    draft = real.with_name(f".paceline-{secrets.token_hex(4)}.tmp")
    try:
        if _is_stream(path):
            with path.open("ab") as file:
                yield file
            return
        with draft.open("xb") as file:
            if real.exists():
                shutil.copymode(real, draft)
            yield file
        draft.replace(real)
    except OSError as error:
        raise Unavailable(
            f"cannot write {path}: {error.strerror}. `paceline results` can write them later"
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_dir() and (not path.is_file() or path.parent.name == "dev")


def _line(layout: Layout, job: Job) -> dict[str, Any]:
    line = {name: getattr(job, name) for name in _OUTCOME}
    line |= {
        "input": _whole_row(layout, job) if layout.tabular else job.input,
        "response": job.response,
    }
    return line | {name: value for name in _IF_SET if (value := getattr(job, name))}


def _whole_row(layout: Layout, job: Job) -> dict[str, Any] | None:
    if not isinstance(sent := _value(job.input), dict):
        return None
    return {name: sent.get(name, "") for name in layout.columns}


def _table(layout: Layout, jobs: Iterable[Job]) -> Iterator[list[str]]:
    own = (*_OUTCOME, "input", "response", *_IF_SET)
    names = [f"input.{name}" if name in own else name for name in layout.columns] or ["input"]
    yield list(map(_cell, (*_OUTCOME, *names, "response", *_IF_SET)))
    for job in jobs:
        given = _value(job.input)
        if layout.columns and isinstance(given, dict):
            inputs = [given.get(name) for name in layout.columns]
        else:
            inputs = [given, *[None] * (len(names) - 1)]
        outcome = [getattr(job, name) for name in _OUTCOME]
        marks = [getattr(job, name) or None for name in _IF_SET]
        yield list(map(_cell, (*outcome, *inputs, _reply(job.response), *marks)))


def _reply(response: Any) -> Any:
    """Not parsed further, since a reply is not bound by the limits on a payload."""
    text = payloads.encode(response)
    if text.startswith(b'"'):
        return msgspec.json.decode(text)
    return None if text == b"null" else text.decode()


def _value(json: Any) -> Any:
    """The store gives JSON text, and a service values."""
    return payloads.decode(json) if isinstance(json, msgspec.Raw) else json


def _cell(value: Any) -> str:
    text = "" if value is None else payloads.as_text(value)
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE.fullmatch(text) else text
