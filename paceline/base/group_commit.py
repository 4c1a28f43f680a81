"""Lets threads that arrive together share one slow step, such as a commit or a publish."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import islice
from typing import Generic, TypeVar

from paceline.base.forks import PerProcess

T = TypeVar("T")
R = TypeVar("R")


class _Waiters(Generic[T, R]):
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.waiting: dict[Future[R], T] = {}
        self.leader: Future[R] | None = None


class GroupCommit(Generic[T, R]):
    """Items that come during one step share the next, so a lone item is never delayed.

    One caller at a time, the leader, runs the step for the items that wait. An item waits until it
    has an outcome, so if Ctrl-C interrupts the leader, another caller runs the step for the rest.
    """

    def __init__(self, step: Callable[[list[T]], Sequence[R]], most: int) -> None:
        """`step` takes up to `most` items and returns a result for each. It must be repeatable."""
        self._step = step
        self._most = most
        self._waiters = PerProcess(_Waiters[T, R])

    def __call__(self, item: T) -> R:
        """Returns, or raises, once the step that took this item is over."""
        waiters = self._waiters.get()
        mine: Future[R] = Future()
        try:
            with waiters.changed:
                waiters.waiting[mine] = item
                waiters.changed.wait_for(lambda: mine.done() or waiters.leader is None)
                batch = {}
                if not mine.done():
                    waiters.leader = mine
                    others = (pair for pair in waiters.waiting.items() if not pair[0].done())
                    batch = dict(islice(others, self._most - 1)) | {mine: item}
            if batch:
                self._run(batch)
        finally:
            with waiters.changed:
                waiters.waiting.pop(mine, None)
                if waiters.leader is mine:
                    waiters.leader = None
                    waiters.changed.notify_all()
        return mine.result()

    def _run(self, batch: dict[Future[R], T]) -> None:
        try:
            results = self._step(list(batch.values()))
        except Exception as error:
            for outcome in batch:
                outcome.set_exception(error)
        else:
            for outcome, result in zip(batch, results, strict=True):
                outcome.set_result(result)
