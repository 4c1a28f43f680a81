"""Operations on lanes."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from paceline.base.access import Role
from paceline.base.durations import format_duration
from paceline.base.errors import ConfigError, Forbidden, InputError, NotFound
from paceline.jobs.records import Counts, JobFilter
from paceline.jobs.status import LaneStatus, Status
from paceline.jobs.submission import check_name, split_lane
from paceline.operations.local_backend import LocalBackend
from paceline.operations.operation import operation
from paceline.pacing import parse_limits
from paceline.store.lanes import control, status
from paceline.store.runs import ownership
from paceline.store.schedules import views as schedules


class TargetStatus(Struct):
    name: str
    quota: str
    group: str | None
    counts: Counts
    held_lanes: int
    paused_lanes: int


class LaneChange(Struct):
    lane: str
    """With no key, it stands for every lane of its quota."""
    targets: list[str]
    """All that share the quota, and so are affected."""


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


@operation("GET", "/status", Role.VIEWER)
def get_status(
    backend: LocalBackend,
    run: str | None = None,
    lane: str | None = None,
    target: str | None = None,
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50,
) -> Status:
    """Show the counts, and each lane's backlog, pace and limit."""
    targets = backend.visible_targets
    if target is not None:
        targets = (target,) if targets is None or target in targets else ()
    known = backend.registry.config.targets
    quotas = None if targets is None else {known[name].quota for name in targets if name in known}
    attended = backend.db.read(ownership.attended_runs)
    wanted = JobFilter(targets=targets, run=run, lane=lane)
    found = backend.db.read(status.status, wanted, limit, quotas, attended, _summarize)
    return _with_stranded(backend, found, wanted)


@operation("GET", "/targets", Role.VIEWER)
def list_targets(backend: LocalBackend) -> list[TargetStatus]:
    """List the targets, each with its counts."""
    counted = backend.db.read(status.counts_by_target)
    return [
        TargetStatus(name, target.quota, target.group, *counted.get(name, (Counts(), 0, 0)))
        for name, target in sorted(backend.targets.items())
    ]


@operation("POST", "/lanes/pause", Role.ADMIN)
def pause(backend: LocalBackend, lane: str) -> LaneChange:
    """Start no more calls on a lane, or on all the lanes of a target or quota. Jobs are kept."""
    change = _find(backend, lane)
    backend.db.write(control.set_paused, change.lane, True)
    return change


@operation("POST", "/lanes/resume", Role.ADMIN)
def resume(backend: LocalBackend, lane: str) -> LaneChange:
    """Undo a pause, and have a held lane try again at once."""
    change = _find(backend, lane)
    backend.db.write(control.set_paused, change.lane, False)
    backend.wake()
    return change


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
    change = _find(backend, lane)
    policies = backend.registry.config.policies.get(split_lane(change.lane)[0])
    configured = policies.per_key if policies else None
    applying = backend.db.write(control.set_limits, change.lane, parsed, replace_all, configured)
    backend.wake()
    overall = policies.overall.limits if policies and policies.overall else ()
    return LimitChange(change.lane, change.targets, [*map(str, applying)], [*map(str, overall)])


def _with_stranded(backend: LocalBackend, found: Status, wanted: JobFilter) -> Status:
    """Adds the jobs and schedules whose target has been removed."""
    waiting = backend.db.read(status.waiting_by_target, wanted)
    try:
        known = set(backend.registry.knowing(waiting).targets)
    except ConfigError:  # A task module that does not import must not stop `status`.
        return found
    if unknown := waiting.keys() - known:
        unknown -= backend.db.read(schedules.program_targets)
    among = () if wanted.run or wanted.lane else wanted.targets
    return replace(
        found,
        unknown_targets={name: waiting[name] for name in sorted(unknown)},
        stranded_schedules=backend.db.read(schedules.without_target, known, among),
    )


def _find(backend: LocalBackend, lane: str) -> LaneChange:
    name, key = split_lane(lane)
    check_name("key", key)
    if lane.endswith("/"):
        raise InputError(f"the lane {lane!r} has no key after its slash")
    targets = backend.targets
    quotas = {target.quota for target in targets.values()}
    quota = targets[name].quota if name in targets and name not in quotas else name
    found = f"{quota}/{key}" if key else quota
    # A lane may have outlived its target, or come from `send --to URL`.
    if quota not in quotas and (
        backend.access.scoped or not backend.db.read(control.has_lane, found)
    ):
        known = ", ".join(sorted(targets)) or "none"
        raise NotFound(f"there is no lane, target or quota {lane!r}; the targets are: {known}")
    sharing = [
        target.name for target in backend.registry.config.targets.values() if target.quota == quota
    ]
    if not targets.keys() >= set(sharing):
        raise Forbidden(f"{quota} is shared with a target that this token may not touch")
    return LaneChange(found, sorted(sharing))


def _summarize(lane: LaneStatus, retrying: bool) -> str:
    words = ["paused"] if lane.paused else []
    words.append(f"held: {lane.hold.reason}" if lane.hold else lane.belief)
    if (wait_s := lane.next_call_s) and wait_s >= 0.05:
        words.append(f"next {'try' if retrying else 'call'} in {format_duration(wait_s)}")
    if lane.remaining_s and lane.remaining_s >= 1:
        words.append(f"done in about {format_duration(round(lane.remaining_s))}")
    return "; ".join(words)
