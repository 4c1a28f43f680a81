"""Imports the libraries that a process will keep for life."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def for_life() -> Iterator[None]:
    """Turns garbage collection off for a block of imports, which speeds up start and exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
