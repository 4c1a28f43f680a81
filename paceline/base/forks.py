"""Keeps objects usable after a fork, as under gunicorn's `--preload` or multiprocessing.

A child inherits its parent's sockets and locks, but only the thread that forked. On a shared socket
either process may read the other's reply, and a lock that another thread held is never released.
"""

import importlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Final, Generic, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

_generation = 0
"""Counts forks, since a process may be given the pid of an ancestor that has exited."""


class PerProcess(Generic[T]):
    """Holds one value for each process. A child makes its own when it first asks."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        # A parent's value stays referenced, so that no finalizer closes what the parent still uses.
        self._values = {(os.getpid(), _generation): make()}

    def get(self) -> T:
        # The pid also tells of forks that run no Python hooks, such as uWSGI's.
        process = os.getpid(), _generation
        if process not in self._values:
            self._values.setdefault(process, self._make())
        return self._values[process]


class _Sections:
    """The threads that are inside `no_fork`, and those that wait to fork.

    While a thread waits to fork, no other thread enters. One that is already inside may nest.
    """

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.inside: set[int] = set()
        self.forking: set[int] = set()


_sections: Final = PerProcess(_Sections)
_before_fork: Final[list[Callable[[], None]]] = []
_resets: Final[WeakKeyDictionary[Any, Callable[[Any], None]]] = WeakKeyDictionary()


@contextmanager
def no_fork() -> Iterator[None]:
    """Makes a fork in another thread wait until this block ends. Blocks may run side by side."""
    sections, thread = _sections.get(), threading.get_ident()
    if thread in sections.inside or thread in sections.forking:
        yield
        return
    try:
        with sections.changed:
            sections.changed.wait_for(lambda: not sections.forking)
            sections.inside.add(thread)
        yield
    finally:
        with sections.changed:
            sections.inside.discard(thread)
            sections.changed.notify_all()


def before_fork(action: Callable[[], None]) -> None:
    """Runs `action` before every fork, once no other thread is inside `no_fork`."""
    _before_fork.append(action)


def reset_in_child(owner: T, reset: Callable[[T], None]) -> None:
    """Calls `reset(owner)` in every forked child, for as long as `owner` exists.

    For an object that runs threads: in a child it has none, and must not act for its parent's.
    """
    _resets[owner] = reset


def _prepare() -> None:
    sections, thread = _sections.get(), threading.get_ident()
    with sections.changed:
        sections.forking.add(thread)
        sections.changed.wait_for(lambda: sections.inside <= sections.forking)
    for action in _before_fork:
        action()


def _resume_parent() -> None:
    sections = _sections.get()
    with sections.changed:
        sections.forking.discard(threading.get_ident())
        sections.changed.notify_all()


def _start_child() -> None:
    global _generation
    _generation += 1
    for owner, reset in list(_resets.items()):
        reset(owner)


# The hook registered last runs first. These modules' hooks take locks that a thread inside
# `no_fork` may need, so the wait for such threads has to come before them.
for _module in ("logging", "concurrent.futures.thread"):
    importlib.import_module(_module)
os.register_at_fork(before=_prepare, after_in_parent=_resume_parent, after_in_child=_start_child)
