"""Operations on lanes."""

from collections.abc import Callable, Collection
from time import monotonic, sleep
from typing import Annotated, Final, TypeVar

from msgspec import Meta, Struct
from msgspec.structs import replace

from paceline.base.access import Role
from paceline.base.durations import format_duration
from paceline.base.errors import ConfigError, Forbidden, InputError, NotFound
from paceline.jobs.records import Counts, JobFilter
from paceline.jobs.status import LaneStatus, Status
from paceline.jobs.submission import split_lane
from paceline.operations.lane_names import admit_key, follow_move, narrow, quotas_in_use, resolve
from paceline.operations.local_backend import LocalBackend
from paceline.operations.operation import Backend, operation
from paceline.pacing import Limit, parse_limits
from paceline.store.health import work_is_untaken
from paceline.store.jobs import causes, staged
from paceline.store.jobs.unit_of_work import UnitOfWork
from paceline.store.lanes import control, paused_keys, status, target_quotas
from paceline.store.runs import ownership
from paceline.store.schedules import views as schedules
from paceline.store.transaction import Transaction

T = TypeVar("T")

_ANSWER_WAIT_S: Final = 3.0


class TargetStatus(Struct):
    name: str
    quota: str
    group: str | None
    counts: Counts
    held_lanes: int
    paused_lanes: int


class LaneChange(Struct):
    lane: str
    """With no slash, it stands for every lane of its quota."""
    targets: list[str]
    """All that share the quota, and so are affected."""

    def sentence(self, words: str) -> str:
        shared = f" It is shared by {', '.join(self.targets)}." if len(self.targets) > 1 else ""
        return f"{self.lane} {words}.{shared}"


class Resumed(LaneChange):
    held_lanes: int = 0
    """How many of the lanes were held. Each tries again, and may be refused again."""
    left_paused: list[str] = []
    """Those that were not resumed, because their key is paused in every quota."""

    def sentence(self, words: str) -> str:
        left = f" Left paused, with their keys: {', '.join(self.left_paused)}"
        return super().sentence(words) + left * bool(self.left_paused)


class KeyChange(Struct):
    key: str
    lanes: list[str]
    """Those that were paused or resumed."""
    left_paused: list[str] = []
    """Those that were not resumed, because their whole quota is paused."""


class LimitChange(LaneChange):
    limits: list[str]
    """All that apply to the lane after the change, configured ones included."""
    overall_limits: list[str]
    """The configured limits on all the quota's lanes together, which also apply."""

    @property
    def summary(self) -> str:
        """Words to follow the lane's name, such as "is limited to 5 per 1 s and 30 per 1 d"."""
        own = f"is limited to {' and '.join(self.limits)}" if self.limits else "has no limit set"
        overall = " and ".join(self.overall_limits)
        return f"{own}; all keys together are limited to {overall}" if overall else own


@operation("GET", "/status", Role.VIEWER, per_key=True)
def get_status(
    backend: LocalBackend,
    run: str | None = None,
    lane: str | None = None,
    target: str | None = None,
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50,
    key: str | None = None,
    offset: Annotated[int, Meta(ge=0, le=10**9)] = 0,
) -> Status:
    """Show the counts, and each lane's backlog, pace and limit."""
    if key is not None and lane is not None:
        raise InputError("give either a key or a lane")
    if key is not None and target is not None:
        lane = f"{target}/{key}"
    staged.take_all(backend.db)
    asked = JobFilter(targets=None if target is None else (target,), run=run, lane=lane, key=key)
    in_use = quotas_in_use(backend) if lane or target or backend.access.scoped else {}
    wanted, config = narrow(backend, asked, in_use), backend.registry.config
    targets, known = wanted.targets, config.targets
    quotas = targets and {its for name, its in in_use.items() if name in targets}
    waiting = backend.db.read(status.waiting_by_target, wanted)
    among = () if wanted.run or wanted.lane or wanted.key else targets
    try:
        overall = {quota: each.overall for quota, each in config.policies.items() if each.overall}
        served = [name for name, each in backend.targets.items() if not each.group]
        continued = {name for name, each in known.items() if each.steps or each.pages}
        unknown, stranded = _unknown_targets(backend, waiting), stranded_schedules(backend, among)
        unserved = unserved_targets(backend, waiting, unknown)
    except ConfigError:  # A task module that does not import must not stop `status`.
        overall, served, continued = {}, [], set()
        unknown, stranded, unserved = set(), {}, set()
    attended = backend.db.read(ownership.attended_runs)
    found = backend.db.read(
        status.status,
        wanted,
        limit,
        offset,
        quotas,
        overall,
        attended,
        continued,
        unserved,
        _summarize,
    )
    untaken = bool(found.counts.waiting) and backend.db.read(work_is_untaken, served)
    listed = [_with_hold_message(backend, each, wanted) for each in found.lanes]
    return replace(
        found,
        untaken=untaken,
        lanes=listed,
        unknown_targets={name: waiting[name] for name in sorted(unknown)},
        stranded_schedules=stranded,
    )


def unserved_targets(
    backend: LocalBackend, names: Collection[str], unknown: Collection[str] = ()
) -> set[str]:
    """Those of `names` whose jobs nothing runs: tasks with no live worker, and the `unknown`."""
    known = backend.registry.config.targets
    grouped = [name for name in names if name in known and known[name].group]
    if not (grouped or unknown):
        return set()
    expected = [name for name in grouped if known[name].awaits_worker]
    # A command that has only the database's URL knows none of the file's targets.
    if backend.registry.deployed.targets or backend.db.is_sqlite:
        expected += unknown
    return backend.db.read(status.without_worker, [*grouped, *unknown], expected)


def without_forecasts(found: Status) -> Status:
    """The status with no next calls and no time left, for when nothing is making the calls."""
    bare = (replace(lane, next_call_s=None, remaining_s=None) for lane in found.lanes)
    return replace(found, lanes=[replace(lane, summary=_summarize(lane, False)) for lane in bare])


@operation("GET", "/targets", Role.VIEWER, per_key=True)
def list_targets(backend: LocalBackend) -> list[TargetStatus]:
    """List the targets, each with its counts."""
    counted = backend.db.read(status.counts_by_target, backend.narrow(JobFilter()))
    quotas = quotas_in_use(backend)
    return [
        TargetStatus(
            name, quotas.get(name, target.quota), target.group, *counted.get(name, (Counts(), 0, 0))
        )
        for name, target in sorted(backend.targets.items())
    ]


@operation("POST", "/lanes/pause", Role.ADMIN)
def pause(backend: LocalBackend, lane: str) -> LaneChange:
    """Start no more calls on a lane, or on all the lanes of a target or quota. Jobs are kept."""
    return _change(backend, lane, control.set_paused, True)[0]


@operation("POST", "/lanes/resume", Role.ADMIN)
def resume(backend: LocalBackend, lane: str) -> Resumed:
    """Undo a pause, and have a held lane try again at once."""
    change, held = _change(backend, lane, control.set_paused, False)
    backend.wake()
    left = backend.db.read(control.paused_lanes, change.lane)
    return Resumed(change.lane, change.targets, held, left)


def resume_and_watch(backend: Backend, lane: str) -> tuple[Resumed, str]:
    """Resumes a lane, and returns words to follow its name.

    Whether a hold is over shows only in the API's next answer, so this waits a moment for one.
    """
    try:
        before = {each.name: each for each in get_status(backend, lane=lane).lanes if each.hold}
    except NotFound:  # A key that has had no job can be resumed, but has no status.
        before = {}
    change = resume(backend, lane)
    if not (change.held_lanes and before):
        return change, "is resumed"
    until = monotonic() + _ANSWER_WAIT_S
    while monotonic() < until:
        sleep(0.1)
        now = [each for each in get_status(backend, lane=lane).lanes if each.name in before]
        if refused := next((each.why_held for each in now if each.hold), None):
            return change, f"is still refused: {refused}"
        if now and all(each.counts.succeeded > before[each.name].counts.succeeded for each in now):
            return change, "is resumed, and the API has accepted a call"
    return change, "is trying again; no call has succeeded yet"


@operation("POST", "/keys/pause", Role.ADMIN)
def pause_key(backend: LocalBackend, key: str) -> KeyChange:
    """Start no more calls for a key, in any quota, present or future. Its jobs are kept."""
    admit_key(backend, key, "pause")
    backend.db.write(paused_keys.mark, key, True)
    names = {f"{target.quota}/{key}" for target in backend.registry.refresh().targets.values()}
    names.update(backend.db.read(control.lanes_of_key, key))
    for name in names:  # A transaction each, so that no quota's lock waits for another's.
        backend.db.write(control.set_paused, name, True)
    return KeyChange(key, sorted(names))


@operation("POST", "/keys/resume", Role.ADMIN)
def resume_key(backend: LocalBackend, key: str) -> KeyChange:
    """Resume a key's paused and held lanes, except in quotas that are paused as a whole."""
    admit_key(backend, key, "resume")
    was_paused = backend.db.write(paused_keys.mark, key, False)
    lanes = {split_lane(name)[0]: name for name in backend.db.read(control.lanes_of_key, key)}
    if not (lanes or was_paused):
        raise NotFound(f"the key {key!r} has no lane: it has had no job, and was not paused")
    left = sorted(map(lanes.pop, backend.db.read(control.paused_quotas, list(lanes))))
    for name in lanes.values():
        backend.db.write(control.set_paused, name, False)
    backend.wake()
    return KeyChange(key, sorted(lanes.values()), left)


@operation("POST", "/lanes/limits", Role.ADMIN)
def set_limits(
    backend: LocalBackend,
    lane: str,
    limits: Annotated[list[str], Meta(max_length=10)] | None,
    replace_all: bool = False,
) -> LimitChange:
    """Set limits on a lane, each in place of the one of its period. Null restores the configured.

    With `replace_all`, no other limit of the lane remains. What has been spent stays spent.
    """
    parsed = None if limits is None else parse_limits(limits)
    if parsed == () and not replace_all:
        raise InputError("give at least one limit, or replace_all to leave the lane with none")
    by_quota = backend.registry.config.policies

    def set_them(tx: Transaction, name: str) -> tuple[Limit, ...]:
        own = by_quota.get(split_lane(name)[0])
        return control.set_limits(tx, name, parsed, replace_all, own.per_key if own else None)

    change, applying = _change(backend, lane, set_them)
    backend.wake()
    policies = by_quota.get(split_lane(change.lane)[0])
    overall = policies.overall.limits if policies and policies.overall else ()
    return LimitChange(change.lane, change.targets, [*map(str, applying)], [*map(str, overall)])


def _with_hold_message(backend: LocalBackend, lane: LaneStatus, wanted: JobFilter) -> LaneStatus:
    if not lane.hold:
        return lane
    message = backend.db.read(causes.hold_message, wanted, lane.name, lane.hold.reason)
    return replace(lane, hold_message=message)


def _unknown_targets(backend: LocalBackend, names: Collection[str]) -> set[str]:
    """Those of `names` that are no longer defined anywhere."""
    if unknown := set(names).difference(backend.registry.knowing(names).targets):
        unknown -= backend.db.read(schedules.program_targets)
    return unknown


def stranded_schedules(backend: LocalBackend, among: tuple[str, ...] | None) -> dict[str, str]:
    """Names the schedules, of `among` those targets, whose target is no longer defined."""
    return backend.db.read(schedules.without_target, set(backend.registry.config.targets), among)


def _change(
    backend: LocalBackend, lane: str, act: Callable[..., T], *arguments: object
) -> tuple[LaneChange, T]:
    """Calls `act` with a transaction, the lane's name in the store, and the `arguments`."""
    found, config, allowed = resolve(backend, lane), backend.registry.config, backend.targets
    own = {name for name, target in config.targets.items() if target.quota == split_lane(found)[0]}

    def work(tx: Transaction) -> tuple[LaneChange, T]:
        UnitOfWork(tx).lock_lanes(())  # Even this waits for a move, and lets none begin.
        in_use = target_quotas.in_use(tx, config, config.targets)
        stored, _ = follow_move(lane, found, config.targets, in_use)
        actual = split_lane(stored)[0]
        sharing = own | {target for target, its in in_use.items() if its == actual}
        if not allowed.keys() >= sharing:
            raise Forbidden(f"{actual} is shared with a target that this token may not touch")
        change = LaneChange(stored, sorted(sharing))
        return change, act(tx, change.lane, *arguments)

    return backend.db.write(work)


def _summarize(lane: LaneStatus, retrying: bool) -> str:
    words = ["paused"] if lane.paused else []
    words.append(f"held: {lane.hold.reason}" if lane.hold else lane.belief)
    if lane.trouble:
        words.append(lane.trouble)
    if (wait_s := lane.next_call_s) and wait_s >= 0.05:
        words.append(f"next {'try' if retrying else 'call'} in {format_duration(wait_s)}")
    if lane.remaining_s and lane.remaining_s >= 1:
        words.append(f"done in about {format_duration(round(lane.remaining_s))}")
    return "; ".join(words)
