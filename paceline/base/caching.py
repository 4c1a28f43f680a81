"""A `cached_property` that is safe across a fork."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

T = TypeVar("T")


class cached_property(functools.cached_property[T]):  # noqa: N801
    """Takes no lock, as from Python 3.12, so two threads may both compute the value.

    Python 3.11 shares one lock among all instances. A child that is forked while another thread
    holds it would wait for ever.
    """

    def __init__(self, func: Callable[[Any], T]) -> None:
        super().__init__(func)
        self.lock = nullcontext()
