"""Operations on spending: what a file's rows would cost, and a run's budget."""

from collections.abc import Sequence
from typing import Annotated, Final

from msgspec import Meta, Struct
from msgspec.structs import astuple

from paceline.base.access import Role
from paceline.base.errors import InputError
from paceline.config.file import later_steps
from paceline.jobs import bounds, lookups, payloads
from paceline.jobs.runs import Run
from paceline.jobs.spending import MOST_BUDGET, Unit, charge
from paceline.jobs.submission import BYTES_PER_TOKEN, NewJob, prepare
from paceline.operations.local_backend import LocalBackend
from paceline.operations.operation import Backend, operation
from paceline.operations.runs import Refusal, Rows, get_run
from paceline.replies.reply import Usage
from paceline.store.runs import budgets

Limit = Annotated[float, Meta(gt=0, le=MOST_BUDGET)]
_NOTHING: Final = bounds.Size(0, 0, False, None)


class Quote(Struct, frozen=True):
    """What the first calls of some rows would use, if each is made once."""

    input_tokens: float = 0.0
    """An estimate."""
    output_tokens: float = 0.0
    """The most that the rows ask for."""
    money: float = 0.0
    """For those tokens and calls, if every batch is full. It is 0 if the target has no price."""
    unbounded: int = 0
    """Rows that set no limit on their output, which is therefore left out."""
    with_steps: int = 0
    """Rows that may go on to further steps, which are left out too."""
    limit_units: float = 0.0
    limit_tokens: float = 0.0
    """What the rows take of their lanes' limits."""

    def __add__(self, other: "Quote") -> "Quote":
        return Quote(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


@operation("POST", "/runs/quote", Role.SUBMITTER)
def quote_rows(backend: LocalBackend, target: str, rows: Rows) -> Quote:
    """Estimate the tokens and the money that some rows would take. Nothing is recorded."""
    found = backend.target(target)
    return _quote(backend, target, [prepare(row, found) for row in rows])


def quote_prepared(backend: Backend, target: str, jobs: Sequence[NewJob]) -> Quote:
    """As `quote_rows`, for rows that are already checked. A service checks them again."""
    if local := backend.local:
        return _quote(local, target, jobs)
    return quote_rows(backend, target, [job.submission for job in jobs])


def _quote(backend: LocalBackend, target: str, jobs: Sequence[NewJob]) -> Quote:
    found, each = backend.target(target), []
    price, config = found.price, backend.registry.config
    batching = config.batching.get(found.name)
    # The jobs of a full batch share its price per call.
    saved = price.call * (1 - 1 / batching.caps.jobs) if price and batching else 0.0
    has_steps = bool(later_steps(found, config.targets))
    by_token = bool(price and price.dearest_token)
    for job in jobs:
        payload, size = bytes(job.submission.payload), _NOTHING
        if by_token or bounds.may_be_for_model(config, found, payload):
            size = bounds.size_of(config, found, payload, job.key)
            size = size if by_token or size.for_model else _NOTHING
        usage = Usage(size.read / BYTES_PER_TOKEN, size.written or 0)
        money, weight = charge(usage, price).money - saved, (job.cost.units, job.cost.tokens)
        each.append((usage.input, usage.output, money, size.written is None, has_steps, *weight))
    return Quote(*map(sum, zip(*each, strict=True)))


@operation("POST", "/runs/lookups", Role.SUBMITTER)
def mark_lookups(backend: LocalBackend, target: str, rows: Rows) -> list[str | None]:
    """Give a mark to each row that would share its call with the rows that have the same mark."""
    found = backend.target(target)
    if not (action := lookups.shared_action(found)):
        return [None] * len(rows)

    def mark(job: NewJob) -> str | None:
        payload = bytes(job.submission.payload)
        if job.order_key or len(payload) > lookups.MOST_BYTES:
            return None
        request = action.lookup(payload, job.key)
        return request and payloads.digest([job.key, request])

    return [mark(prepare(row, found)) for row in rows]


@operation("POST", "/runs/unbounded", Role.SUBMITTER)
def find_unbounded(
    backend: LocalBackend, target: str, rows: Rows, unit: Unit = "tokens"
) -> list[Refusal]:
    """Find every row whose cost has no bound, and so fits no budget. Nothing is recorded."""
    found, refusals = backend.target(target), []
    billed = bounds.pays_itself(found)
    if unit == "money" and billed and not found.price:
        raise InputError(bounds.NO_PRICE.format(found.name))
    for index, row in enumerate(rows):
        try:
            size = bounds.size_of(backend.registry.config, found, bytes(row.payload), row.key)
            bounds.most_spend(size, found, unit, billed)
        except (bounds.Unbounded, InputError) as error:
            refusals.append(Refusal(index, str(error)))
    return refusals


@operation("POST", "/runs/budget", Role.SUBMITTER)
def set_budget(backend: LocalBackend, run: str, limit: Limit | None, unit: Unit = "tokens") -> Run:
    """Set the most that a run may spend in all, in tokens or dollars. A null limit lifts it."""
    get_run(backend, run)
    if limit is None:
        backend.db.write(budgets.lift_budget, run)
    else:
        backend.db.write(budgets.set_budget, run, limit, unit, backend.registry.config)
    backend.wake()
    return get_run(backend, run)
