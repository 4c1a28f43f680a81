"""A run, which is one file's rows submitted together, and the summaries of how it went."""

from enum import StrEnum
from typing import Annotated, Final

from msgspec import Meta, Struct
from msgspec.structs import replace

from paceline.jobs.records import Counts, Job
from paceline.jobs.spending import Budget, Spend, describe
from paceline.pacing import Hold

Count = Annotated[int, Meta(ge=0, le=10**12)]
Digest = Annotated[str, Meta(max_length=100)]
_LANES_PER_LOOK: Final = 3000


class RunState(StrEnum):
    RUNNING = "running"
    QUEUED = "queued"
    """Left to the service, which is not running."""
    INTERRUPTED = "interrupted"
    FINISHED = "finished"
    CANCELLED = "cancelled"


class RunPlan(Struct, frozen=True, kw_only=True):
    target: str
    source: str
    content_digest: Digest
    """Of its rows' ids and payloads, in order."""
    shape_digest: Digest
    """Of the request that the target makes of a row."""
    total: Count
    again: bool = False
    partial: bool = False
    """It has only the first rows of its file."""
    columns: tuple[str, ...] = ()
    tabular: bool = False
    """Every row has every column, though its payload may leave the blank ones out."""
    command: str = ""
    """The options that it was sent with, less anything that may be a secret."""


class Run(RunPlan, frozen=True, kw_only=True):
    id: str
    number: int
    """Counts its target's runs."""
    stale_through: int = 0
    """Rows whose jobs belong to the runs up to this number are sent again."""
    state: RunState
    private: bool
    """Reserved for its owner, the process that submitted it: the service does not deliver it."""
    cancelled: bool
    created_at: float
    seen_at: float | None
    """When its owner last said that it is present."""
    recorded: int
    new: int
    changed: int
    """Rows that replace an earlier version with the same id."""
    carried: int
    """Rows that an earlier run had already delivered."""
    earlier_versions: int = 0
    """Jobs that it took over to finish ahead of its changed rows. They are among its `counts`."""
    counts: Counts
    """Its own jobs: not the carried rows, nor those that a later run has taken over."""
    callbacks: Counts = Counts()
    """The `on_success` and `on_failure` jobs that its own jobs led to."""
    spent: Spend = Spend()
    """What the replies to its calls say was billed, with retries, steps and callbacks."""
    budget: Budget | None = None
    lanes: int = 0
    """How many lanes its own jobs have used."""

    @property
    def look_scale(self) -> float:
        """How many times more rarely than usual to look at it, since a look reads all its lanes.

        Otherwise ten times the lanes would mean ten times the looks, each ten times as costly.
        """
        return max(1.0, self.lanes / _LANES_PER_LOOK)

    @property
    def spending(self) -> str:
        """Such as "Spent 1,200 tokens of a budget of 5,000 tokens". Blank if it has neither."""
        if self.budget is None:
            return f"Spent {self.spent}" if self.spent else ""
        return f"Spent {self.spent or describe(0, self.budget.unit)} of a budget of {self.budget}"

    @property
    def tally(self) -> Counts | None:
        """The states of its rows, unless its own jobs are not just those rows."""
        own = replace(self.counts, succeeded=self.counts.succeeded + self.carried)
        whole = own.unfinished + own.succeeded + own.dead + own.cancelled == self.recorded
        return own if whole and not self.earlier_versions else None


class Start(Struct, frozen=True):
    """What sending a file would begin with."""

    continues: Run | None
    stale_through: int
    """See `Run.stale_through`."""


class Failure(Struct, frozen=True):
    cause: str
    count: int
    example: Job
    message: str = ""
    """The API's own words, with "…" in place of each job's values."""


class Named(Struct, frozen=True):
    """Some jobs: how many there are, and the ids of the first few hundred."""

    count: int
    ids: list[str]


class Summary(Struct, frozen=True, kw_only=True):
    """The outcome of a run's callbacks and of all its rows, whichever run delivered them."""

    counts: Counts
    """The rows, apart from the replaced ones."""
    replaced: int
    """Undelivered rows that a later send stands in for."""
    failures: list[Failure]
    """Commonest first."""
    callbacks: Counts
    callback_failures: list[Failure]
    uncertain: int
    """How many jobs may have run twice, or run though they have not succeeded."""
    uncertain_ids: list[str]
    repeated: Named
    """The uncertain jobs that succeeded."""
    held: Named
    """The uncertain jobs that wait for a decision."""
    unconfirmed: Named
    """The other uncertain jobs."""
    overtaken: Named
    """Failed jobs that a later job with the same order key has passed."""
    cut_off: Named
    """Jobs that succeeded, with a reply that is not whole."""
    accepted: int = 0
    """Jobs that succeeded with a 202 whose work could not be confirmed."""
    retryable: int
    pruned: int
    """Cancelled jobs whose payloads are gone."""


class Standstill(Struct, frozen=True):
    """What stops a run that more waiting will not mend."""

    holds: dict[str, Hold] = {}
    """The hold on each of the run's stopped lanes."""
    complete: bool = False
    """Every unfinished job is in a stopped lane, over the budget or throttled, or is behind one."""
    throttled: Named = Named(0, [])
    """Set only if the standstill is complete."""
    example: Job | None = None
    """One of the throttled jobs."""
    worth_a_try: dict[str, Hold] = {}
    """The holds that a new `send` does not wait out: on credentials, or with rare probes."""
    over_budget: bool = False
    """Some of the jobs wait for a larger budget."""
    unwitnessed: bool = False
    """No job got through after some of the throttled ones, so the lane's limit may be the cause."""
    retest_due: bool = False
    """A throttled job has yet to be tried with its lane at rest, and soon will be."""


def needs_person(hold: Hold) -> bool:
    """Whether a hold stops its lane: every job is refused, or it sends no more probes."""
    return hold.kind == "refusals" or hold.needs_resume
