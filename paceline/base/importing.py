"""Speeds up large imports, which make many objects for the garbage collector and no garbage."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_paused = False
"""Whether `quickly` has turned the collector off, as against the program itself."""


@contextmanager
def for_life() -> Iterator[None]:
    """For Paceline's own processes. What exists by the end is never collected, even at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def quickly() -> Iterator[None]:
    """For a user's process. Collection is only put off, and its settings are left as they were."""
    global _paused
    if not gc.isenabled():
        yield
        return
    try:
        _paused = True
        gc.disable()
        yield
    finally:
        if not gc.get_freeze_count():  # Moves the new objects to the oldest generation, unscanned.
            gc.freeze()
            gc.unfreeze()
        _resume()


def _resume() -> None:
    global _paused
    if _paused:
        _paused = False
        gc.enable()


os.register_at_fork(after_in_child=_resume)  # The thread that was importing is not in the child.
