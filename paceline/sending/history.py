"""Compares a file with its target's earlier runs, before anything is recorded."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Final, NamedTuple

from paceline.base.errors import InputError
from paceline.jobs.rows import Row
from paceline.jobs.runs import Run, RunPlan, Start
from paceline.jobs.state import State
from paceline.jobs.submission import NewJob, Submission
from paceline.operations import runs
from paceline.operations.operation import Backend
from paceline.operations.runs import Recognised
from paceline.operations.spending import Quote, mark_lookups, quote_prepared
from paceline.sending import trial
from paceline.sending.spool import Spool

_PREVIEWED: Final = 3


class Overlap(NamedTuple):
    """An earlier run with rows left to send, which the file does not have."""

    run: Run
    lacking: int


class Split(NamedTuple):
    """What sending a file would do with its rows."""

    to_send: int
    unchanged: int
    failed: int
    """Rows that an earlier run left dead or cancelled, and that stay so."""
    first: list[Submission]
    """The first few of those to send."""
    quote: Quote
    """What their calls would use."""
    calls: int
    """Fewer than `to_send`, if some rows are equal lookups."""
    busiest: tuple[str, int]
    """The key with the most calls, and how many."""


class History:
    def __init__(self, backend: Backend, spool: Spool, plan: RunPlan, start: Start) -> None:
        self._backend = backend
        self._spool = spool
        self._plan = plan
        self._start = start

    def split(self, retrying: bool) -> Split:
        states: Counter[State | None] = Counter()
        first: list[Submission] = []
        quote, keys, marks = Quote(), Counter[str](), set[int]()
        in_trial = Counter[str]()
        for batch in self._recognised_batches():
            going = []
            for row, earlier in batch:
                state = earlier.skipped_as if earlier else None
                state = None if retrying and state is not State.SUCCEEDED else state
                states[state] += 1
                if state is None:
                    going.append(row.job)
            calling = list(self._distinct(going, marks))
            keys.update(job.key for job in calling)
            in_trial.update(job.key for job in calling[: trial.SIZE - in_trial.total()])
            first += [job.submission for job in calling[: _PREVIEWED - len(first)]]
            quote += quote_prepared(self._backend, self._plan.target, calling)
        quote += self._unfilled([*in_trial.values(), *(keys - in_trial).values()])
        failed = states[State.DEAD] + states[State.CANCELLED]
        calls = keys.total(), (keys.most_common(1) or [("", 0)])[0]
        return Split(states[None], states[State.SUCCEEDED], failed, first, quote, *calls)

    def _unfilled(self, groups: list[int]) -> Quote:
        """The price of the empty places in batches. Only rows of one group can share a batch."""
        profile = runs.describe_target(self._backend, self._plan.target)
        size = profile.batch_size or 1
        return Quote(money=profile.price_per_call * sum(-rows % size for rows in groups) / size)

    def _distinct(self, going: list[NewJob], seen: set[int]) -> Iterator[NewJob]:
        """Leaves out the lookups that are equal to one before."""
        marks = mark_lookups(self._backend, self._plan.target, [job.submission for job in going])
        for job, mark in zip(going, marks, strict=True):
            if mark is None:
                yield job
            elif (number := int(mark, 16)) not in seen:
                seen.add(number)
                yield job

    def sent_otherwise(self) -> bool:
        """Whether a row would be skipped as done, though it went out as another request."""
        plan = self._plan
        return runs.has_changed(self._backend, plan.target, plan.content_digest) and any(
            earlier.skipped_as is State.SUCCEEDED
            and earlier.shape_digest not in (plan.shape_digest, None)
            for _, earlier in self._recognised()
            if earlier
        )

    def check_ids_are_own(self, related: Sequence[Run]) -> None:
        """Refuses an id that another file has used under another key, as two tenants' might."""
        plan = self._plan
        own = None if plan.source == "-" else plan.source
        if not any(run.source != own for run in related):
            return
        for row, old in self._recognised():
            if old and old.source != own and old.key not in (row.job.key, None, ""):
                raise InputError(
                    f"the id {row.job.submission.id!r} is that of a row with the key {old.key!r}, "
                    f"and here it has {row.job.key!r}. All keys share a target's ids, so choose an "
                    "--id that is unique over them, or pass --replace if these are the same rows"
                )

    def overlaps(self, related: Sequence[Run], replacing: bool) -> list[Overlap]:
        """The runs that this file may be a corrected version of.

        That takes an unchanged row in common. For a run of a file with the same path, a changed
        row is enough, and so is `replacing`.
        """
        plan, continued = self._plan, self._start.continues
        # The run to be continued was compared with those before it when it began.
        settled = continued.number if continued and not replacing else 0
        others = [
            run
            for run in related
            if run.counts.unfinished and run.number > settled
            if run.content_digest != plan.content_digest
        ]
        if not others:
            return []
        covered = {old.seq: old.same for _, old in self._recognised() if old and old.replaced}
        found = []
        for run in others:
            same_path = run.source == plan.source != "-"
            shares, lacking = same_path and replacing, 0
            for seq, left in self._row_jobs(run):
                shares = shares or (seq in covered and (same_path or replacing or covered[seq]))
                lacking += left and seq not in covered
            if shares and lacking:
                found.append(Overlap(run, lacking))
        return found

    def budget_at_risk(self, related: Sequence[Run]) -> Run | None:
        """A run with a budget, whose waiting rows this file would take into a run without one."""
        continued = self._start.continues
        budgeted = [run for run in related if run.budget and run.counts.unfinished]
        if not budgeted or (continued and continued.budget):
            return None
        taken = {old.seq for _, old in self._recognised() if old and old.replaced}
        for run in budgeted:
            if any(left and seq in taken for seq, left in self._row_jobs(run)):
                return run
        return None

    def _recognised(self) -> Iterator[tuple[Row, Recognised | None]]:
        return chain.from_iterable(self._recognised_batches())

    def _recognised_batches(self) -> Iterator[Iterator[tuple[Row, Recognised | None]]]:
        stale_through, comparison = self._start.stale_through, self._spool.comparison
        for batch in self._spool.batches():
            found = runs.recognise_prepared(self._backend, batch, stale_through, comparison)
            yield zip(batch, found, strict=True)

    def _row_jobs(self, run: Run) -> Iterator[tuple[int, bool]]:
        start = 0
        while page := runs.row_jobs(self._backend, run.id, start):
            yield from page
            start += len(page)
