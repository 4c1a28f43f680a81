"""How far a run has got, in the figures that the CLI and the dashboard share."""

from contextlib import suppress
from typing import NamedTuple

from paceline.base.errors import NotFound
from paceline.jobs.fetches import FETCH_COMMAND, Fetch
from paceline.jobs.records import Counts
from paceline.jobs.runs import Run, RunState
from paceline.operations import fetches, runs
from paceline.operations.operation import Backend


class RunFigures(NamedTuple):
    state: str
    """The run's state. One that has no work of its own is "superseded" while a later run delivers
    its rows, and "partly sent" if some were cancelled or replaced. One that its budget has
    stopped is "over budget"."""
    counts: Counts
    """Of its rows, whichever run delivers them."""
    left: int
    """Unfinished rows, those not yet recorded included."""


def figures(backend: Backend, run: Run) -> RunFigures:
    counts = run.tally or runs.tally(backend, run.id)
    left = counts.unfinished + (0 if run.cancelled else run.total - run.recorded)
    state: str = run.state
    if run.state is RunState.FINISHED and left:
        state = "superseded"
    elif run.state is RunState.FINISHED and counts.cancelled:
        state = "partly sent"
    elif run.budget and run.budget.obstacle and left and not run.cancelled:
        state = "over budget"
    return RunFigures(state, counts, left)


def fetch_of(backend: Backend, run: Run) -> Fetch | None:
    """The fetch behind a run of `paceline fetch`, unless its records have been pruned."""
    if run.command == FETCH_COMMAND:
        with suppress(NotFound):
            for root in fetches.roots_of_run(backend, run.id):
                return fetches.get_fetch(backend, root)
    return None
