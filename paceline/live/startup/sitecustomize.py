"""Runs as each Python under `paceline run` starts, since this folder is first on its PYTHONPATH.

It wraps the send methods of requests, httpx and httpx2 when the program imports them. Paceline
itself is imported only at the first request to a paced host, so other programs start as fast as
ever. It uses only the standard library, and syntax that older Pythons accept.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.machinery
import importlib.util
import json
import os
import sys
from typing import Any
from urllib.parse import urlsplit

_HTTPX = (("HTTPTransport", "handle_request"), ("AsyncHTTPTransport", "handle_async_request"))
_METHODS = {"requests.adapters": (("HTTPAdapter", "send"),), "httpx": _HTTPX, "httpx2": _HTTPX}


def _quota_of(plan: dict[str, Any], url: object) -> str | None:
    try:
        parts = urlsplit(str(url))
        host = (parts.hostname or "").rstrip(".")
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return None
    quota: str | None = plan["hosts"].get(f"{host} {port}") or plan["hosts"].get(host)
    return quota


def _tally(path: str, event: str, waited_s: float = 0.0, cause: str = "") -> None:
    """Appends a line for the summary at once, so that a process that is killed is counted too."""
    with contextlib.suppress(OSError):  # A child may outlive `paceline run`, and with it the file.
        file = os.open(path, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(file, f"{json.dumps([event, waited_s, cause])}\n".encode())
        finally:
            os.close(file)


def _load(tally: Any) -> Any:
    """Returns the function that paces a call. Without it the call is not made."""
    if "paceline.live.hosts" not in sys.modules:
        tally("seen")  # The program may be killed before this call has an outcome.
    try:
        from paceline.live.hosts import paced
    except (ImportError, SyntaxError) as error:
        problem = f"`paceline run` needs paceline installed for {sys.executable} ({error})"
        tally("refused", cause=problem)
        raise RuntimeError(problem) from error
    return paced


def _wrap(plan: dict[str, Any], send: Any) -> Any:
    tally = functools.partial(_tally, plan["tally"])

    @functools.wraps(send)
    def wrapper(self: Any, request: Any, *args: Any, **more: Any) -> Any:
        if (quota := _quota_of(plan, request.url)) is None:
            return send(self, request, *args, **more)
        return _load(tally)(plan, quota, tally, send, self, request, *args, **more)

    return wrapper


class _Finder:
    """Finds no module itself. It has the libraries wrapped once their usual loaders are done."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self._plan = plan

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _METHODS:
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, _Finder))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self)  # type: ignore[assignment]
        return spec

    def wrap(self, module: Any) -> None:
        for owner, method in _METHODS[module.__name__]:
            kind = getattr(module, owner)
            setattr(kind, method, _wrap(self._plan, getattr(kind, method)))


class _Loader:
    def __init__(self, loader: Any, finder: _Finder) -> None:
        self._loader, self._finder = loader, finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._finder.wrap(module)


def _run_shadowed() -> None:
    """Runs the `sitecustomize` that Python would have found without this one."""
    here = os.path.dirname(__file__)  # noqa: PTH120  pathlib is slow to import.
    sys.path[:] = [entry for entry in sys.path if entry != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    if "PACELINE_RUN" in os.environ:
        _finder = _Finder(json.loads(os.environ["PACELINE_RUN"]))
        sys.meta_path.insert(0, _finder)
        for _name in _METHODS.keys() & sys.modules.keys():
            _finder.wrap(sys.modules[_name])
    _run_shadowed()
