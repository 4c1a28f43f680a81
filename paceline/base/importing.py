"""Imports the libraries that a process will keep for life."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def for_life() -> Iterator[None]:
    """Imports make next to no garbage, and searching them for it slows both start and exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
