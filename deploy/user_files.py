"""Which of the user's files are uploaded, and the libraries that go with them."""

import math
import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Final

from deploy.errors import refuse

_PYPROJECT: Final = Path(__file__).resolve().parents[1] / "pyproject.toml"


def visible_files(path: Path) -> Iterator[Path]:
    """The file, or the folder's files. Hidden ones, such as .env, stay behind."""
    if path.is_file():
        yield path
    elif path.is_dir():
        for child in sorted(path.iterdir()):
            if not child.name.startswith(".") and child.name != "__pycache__":
                yield from visible_files(child)


def code(folder: Path, modules: Iterable[str]) -> Iterator[Path]:
    """Only Python files: a package may have exports and results lying in it."""
    for module in modules:
        paths = (*visible_files(folder / module), *visible_files(folder / f"{module}.py"))
        found = [path for path in paths if path.suffix == ".py"]
        if not found and not (folder / "requirements.txt").exists():
            refuse(f"the config names the module {module!r}, which is not in {folder}")
        yield from found


def included(folder: Path, names: Iterable[str]) -> Iterator[Path]:
    for name in names:
        path = Path(os.path.normpath(folder / name))
        if not path.is_relative_to(folder) or not path.exists():
            refuse(f"--include {name}: there is no such file or folder in {folder}")
        if path == folder or any(part.startswith(".") for part in path.relative_to(folder).parts):
            refuse(f"--include {name}: hidden files and the whole folder are never uploaded")
        yield from visible_files(path)


def requirements(ours: Path, theirs: Path) -> str:
    """Both files as one. Where both pin a library, the user's pin wins."""
    extra = list(_lines(theirs)) if theirs.exists() and theirs != ours else []
    extra = [line for line in extra if _library(line) != "paceline"]  # It goes as source.
    pins = [line for line in extra if "==" in line.partition(";")[0]]
    lowest = _lowest_versions()
    for pin in pins:
        _refuse_if_too_old(pin, lowest.get(_library(pin), "0"))
    pinned = set(map(_library, pins))
    kept = [line for line in _lines(ours) if _library(line) not in pinned]
    return "".join(f"{line}\n" for line in (*kept, *extra))


def _lowest_versions() -> dict[str, str]:
    """Paceline goes as source, so no installer holds the user's pins to these."""
    project = tomllib.loads(_PYPROJECT.read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    lines = (*project["dependencies"], *extras["postgres"], *extras["server"])
    return {_library(line): found[1] for line in lines if (found := re.search(r">=([\d.]+)", line))}


def _refuse_if_too_old(pin: str, lowest: str) -> None:
    if not (version := re.search(r"==\s*(\d+(?:\.(?:\d+|\*))*)", pin)):
        return
    pinned = [math.inf if part == "*" else int(part) for part in version[1].split(".")]
    if [*pinned, 0, 0] < [int(part) for part in lowest.split(".")]:
        refuse(f"requirements.txt has {pin}, and Paceline needs {lowest} or later")


def _lines(path: Path, within: tuple[Path, ...] = ()) -> Iterator[str]:
    if not path.is_file() or path in within:
        refuse(f"{within[-1]} includes {path}, which is missing or includes it in turn")
    for line in path.read_text(encoding="utf-8-sig").replace("\\\n", " ").splitlines():
        # One hash makes pip demand them of every library.
        line = re.sub(r"(^|\s)#.*|\s--hash=\S+", "", line).strip()
        if nested := re.fullmatch(r"(?:-r|--requirement)[ =]*(.+)", line):
            yield from _lines((path.parent / nested[1]).resolve(), (*within, path))
        elif line:
            yield line


def _library(line: str) -> str:
    return re.sub(r"[_.]", "-", re.split(r"[^\w.-]", line)[0]).lower()
