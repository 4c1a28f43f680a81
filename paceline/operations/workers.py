"""Operations on worker groups: those that workers call, and those that show them."""

import os
import time
from random import Random
from typing import Annotated, Final

from msgspec import Meta, Struct
from msgspec.structs import replace

from paceline.base.access import Role
from paceline.base.errors import ConfigError, Forbidden, InputError, NotFound
from paceline.base.names import NAME, not_a_name
from paceline.config.file import Config
from paceline.engine.registry import register
from paceline.jobs.alerts import Alert
from paceline.jobs.claims import MAX_LANES, ClaimRequest, ClaimResponse, Lease, Report
from paceline.jobs.membership import MAX_SLOTS, Group
from paceline.jobs.submission import check_name, printable
from paceline.operations.local_backend import LocalBackend
from paceline.operations.operation import operation
from paceline.operations.schedules import redacted
from paceline.operations.worker_reports import vetted
from paceline.schedules.manifest import MAX_TASKS, Manifest
from paceline.store.alerts import raising
from paceline.store.jobs import leases
from paceline.store.jobs.claim import claim
from paceline.store.scope import Scope
from paceline.store.transaction import Transaction
from paceline.store.workers import groups, registry, replicas
from paceline.store.workers.replicas import Replica

Slots = Annotated[int, Meta(ge=0, le=MAX_SLOTS)]
Tasks = Annotated[tuple[str, ...], Meta(max_length=MAX_TASKS)]
LONGEST_WAIT_S: Final = 10.0
"""Well within the idle timeouts of proxies and load balancers."""
_RNG: Final = Random()


class Standing(Struct, frozen=True):
    """What a worker needs to know, as of its last heartbeat."""

    live_workers: int
    due_lanes: list[str] | None
    """Given when wake-ups may not reach this worker: it is full, or its peers lack its tasks."""
    project: str | None
    emulator_host: str | None
    lacking: list[str] = []
    """On registering: the group's targets in the service's file that this worker does not have."""
    long_poll: bool = False
    """The service has no broker, so wake-ups come from `wait_for_work`."""


@operation("GET", "/groups", Role.VIEWER)
def list_groups(backend: LocalBackend) -> list[Group]:
    """List the groups, with their tasks, their workers and what each is running."""
    targets, access = backend.registry.refresh().targets, backend.access
    if not access.scoped:
        return backend.db.read(groups.list_groups, targets, None)
    visible = backend.targets
    only = {*access.groups, *(target.group for target in visible.values() if target.group)}
    found = backend.db.read(groups.list_groups, visible, only)
    for group in found:
        if group.name not in access.groups:  # The token has only some of its tasks.
            for member in group.workers:
                member.tasks = [name for name in member.tasks if name in visible]
                member.running = [job for job in member.running if job.target in visible]
    return found


@operation("GET", "/replicas", Role.VIEWER)
def list_replicas(backend: LocalBackend) -> list[Replica]:
    """List the live replicas of `paceline serve`, oldest first."""
    return [] if backend.access.scoped else backend.db.read(replicas.live)


@operation("GET", "/alerts", Role.VIEWER)
def list_alerts(backend: LocalBackend) -> list[Alert]:
    """List the open alerts, newest first."""
    visible = backend.visible_targets
    return [
        replace(alert, text=redacted(backend, alert.text))
        for alert in backend.db.read(raising.open_alerts)
        if visible is None or alert.target in visible or alert.group in backend.access.groups
    ]


@operation("POST", "/groups/remove", Role.ADMIN)
def remove_group(backend: LocalBackend, group: str) -> None:
    """Stop the schedules of a group that has no live worker, and free its tasks' names."""
    backend.require_unscoped("remove a group")
    backend.db.write(registry.remove_group, group)
    backend.registry.refresh()


@operation("POST", "/workers/register", Role.SUBMITTER)
def register_worker(
    backend: LocalBackend, group: str, worker: str, slots: Slots, manifest: Manifest
) -> Standing:
    """Join a group, with its tasks and schedules. Safe to repeat."""
    _admit(backend, group, worker)
    manifest.as_json()  # Refuses one that is too large, before any lock is taken.
    try:
        backend.db.write(register, group, worker, slots, manifest, backend.registry.deployed)
    except ConfigError as error:
        raise InputError(str(error)) from None
    backend.registry.refresh()
    backend.wake()
    expected = {name for name, t in backend.registry.deployed.targets.items() if t.group == group}
    return replace(
        heartbeat(backend, group, worker), lacking=sorted(expected - manifest.tasks.keys())
    )


@operation("POST", "/workers/heartbeat", Role.SUBMITTER)
def heartbeat(backend: LocalBackend, group: str, worker: str, full: bool = False) -> Standing:
    """Show that a worker is alive. One that was taken for lost gets 404, and registers again."""
    _admit(backend, group, worker)
    live, due = backend.db.write(registry.heartbeat, group, worker, full)
    if backend.waiting_workers:
        return Standing(live, due, None, None, long_poll=True)
    project, emulator = map(os.environ.get, ("GOOGLE_CLOUD_PROJECT", "PUBSUB_EMULATOR_HOST"))
    return Standing(live, due, project or None, emulator or None)


@operation("POST", "/workers/wait", Role.SUBMITTER)
def wait_for_work(
    backend: LocalBackend,
    group: str,
    worker: str,
    tasks: Tasks,
    seconds: Annotated[float, Meta(ge=0, le=LONGEST_WAIT_S)] = LONGEST_WAIT_S,
) -> list[str]:
    """Wait until jobs of `tasks` are due, and name their lanes. Only `paceline serve` has this."""
    _, scope = _scope(backend, group, worker, tasks)
    if backend.waiting_workers is None:
        raise NotFound("this service sends its wake-ups over Pub/Sub")
    return backend.waiting_workers.wait(
        scope.targets, seconds, backend.wake, backend.caller_is_gone
    )


@operation("POST", "/workers/claim", Role.SUBMITTER)
def claim_jobs(
    backend: LocalBackend,
    group: str,
    worker: str,
    tasks: Tasks,
    requests: Annotated[tuple[ClaimRequest, ...], Meta(max_length=MAX_LANES)],
    slots: Slots = 0,
    invite: bool = False,
) -> list[ClaimResponse]:
    """Report the finished jobs of some lanes, and claim up to `slots` more jobs of `tasks`.

    With `invite`, what could start and was not claimed is offered to the group at once.
    """
    config, scope = _scope(backend, group, worker, tasks)
    if len({each.lane for each in requests}) < len(requests):
        raise InputError("a claim may name each lane only once")
    if sum(len(each.reports) for each in requests) > 2 * MAX_SLOTS:
        raise InputError(f"a claim may carry at most {2 * MAX_SLOTS:,} reports")
    slots = 0 if backend.paused else slots

    def vet_and_claim(tx: Transaction) -> list[ClaimResponse]:
        clean = [
            ClaimRequest(
                printable(each.lane),
                tuple(vetted(report, tx.now) for report in each.reports),
                max(0, min(each.slots, slots)),
            )
            for each in requests
        ]
        return claim(tx, worker, clean, slots, config, scope, _RNG)

    responses = backend.db.write(vet_and_claim)
    if invite and any(response.wait_s == 0 for response in responses):
        backend.wake()
    if backend.paused:  # So that the worker does not keep asking.
        return [replace(response, wait_s=None) for response in responses]
    return responses


@operation("POST", "/workers/exchange", Role.SUBMITTER)
def work(
    backend: LocalBackend,
    group: str,
    worker: str,
    tasks: Tasks,
    lane: Annotated[str, Meta(max_length=1000)],
    reports: tuple[Report, ...] = (),
    renew: Annotated[tuple[Lease, ...], Meta(max_length=2 * MAX_SLOTS)] = (),
    slots: Slots = 0,
    invite: bool = False,
) -> ClaimResponse:
    """Renew leases in any lane. Unless `lane` is blank, also report and claim in that one."""
    _, scope = _scope(backend, group, worker, tasks)
    stop = backend.db.write(leases.renew, renew, scope.targets) if renew else ()
    response = ClaimResponse(time.time())
    if lane:
        request = ClaimRequest(lane, reports, slots)
        [response] = claim_jobs(backend, group, worker, tasks, (request,), slots, invite)
    return replace(response, stop=tuple(job for job, _ in stop))


@operation("POST", "/workers/leave", Role.SUBMITTER)
def leave_group(backend: LocalBackend, group: str, worker: str) -> None:
    """Say that a worker has stopped on purpose, so that it is not missed."""
    _admit(backend, group, worker)
    backend.db.write(registry.leave, group, worker)
    backend.wake()


def _admit(backend: LocalBackend, group: str, worker: str) -> None:
    # A token that may submit anywhere may not thereby read a group's payloads or set schedules.
    is_owner = backend.access.role is Role.ADMIN and not backend.access.scoped
    if not (is_owner or group in backend.access.groups):
        raise Forbidden(
            f"this token may not work for the group {group[:100]!r}; create one with "
            "`paceline token create NAME --role submitter --group GROUP`"
        )
    if not NAME.fullmatch(group):
        raise InputError(f"group: {not_a_name(group)}")
    if not worker:
        raise InputError("a worker's name cannot be blank")
    check_name("worker's name", worker)


def _scope(backend: LocalBackend, group: str, worker: str, tasks: Tasks) -> tuple[Config, Scope]:
    """Returns the tasks that the worker may serve: those of `tasks` that belong to its group."""
    _admit(backend, group, worker)
    config = backend.registry.knowing(tasks)
    known = (name for name in tasks if name in config.targets)
    return config, Scope(frozenset(name for name in known if config.targets[name].group == group))
