"""Importing the user's own modules, which live beside `paceline.toml`."""

import importlib
import sys
import traceback
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from paceline.base.errors import ConfigError, PacelineError


def import_user_module(name: str, folder: Path) -> ModuleType:
    """Imports a module from `folder`. Raises ConfigError, whatever went wrong.

    The folder goes last on `sys.path`, so that a user's `email.py` or `requests.py` cannot replace
    a module that Paceline needs.
    """
    if not all(part.isidentifier() for part in name.split(".")) or name.endswith(".py"):
        raise ConfigError(f"expected a module name such as myapp.tasks, found {name!r}")
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    if name not in sys.modules:
        importlib.invalidate_caches()
    _refuse_shadowed(name.partition(".")[0], folder)
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise ConfigError(f"there is no module {name} in {folder}") from None
        raise ConfigError(f"cannot import {name}: {_describe(error, folder)}") from error


def is_loading(module: ModuleType) -> bool:
    """Whether the module's own code is still running, and so has more to define."""
    return bool(getattr(module.__spec__, "_initializing", False))


def _refuse_shadowed(package: str, folder: Path) -> None:
    own = PathFinder.find_spec(package, [str(folder)])
    if own is None or own.origin is None:
        return
    found = find_spec(package)
    if found and found.origin and Path(found.origin).resolve() != Path(own.origin).resolve():
        raise ConfigError(f"{package} is also the name of {found.origin}; rename your module")


def _describe(error: BaseException, folder: Path) -> str:
    text = str(error) if isinstance(error, PacelineError) else f"{type(error).__name__}: {error}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if path.is_relative_to(folder) and "site-packages" not in path.parts:
            return f"{text} ({path.relative_to(folder)}, line {frame.lineno})"
    return text
