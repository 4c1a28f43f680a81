"""Operations on worker groups: those that workers call, and those that show them."""

import os
from random import Random
from typing import Annotated, Final

from msgspec import Meta, Struct
from msgspec.structs import replace

from paceline.base.access import Role
from paceline.base.errors import ConfigError, Forbidden, InputError
from paceline.base.names import NAME, not_a_name
from paceline.config.file import Config
from paceline.config.manifest import MAX_TASKS, Manifest
from paceline.jobs.alerts import Alert
from paceline.jobs.claims import ClaimRequest, ClaimResponse, Report
from paceline.jobs.membership import MAX_SLOTS, Group
from paceline.jobs.submission import check_name
from paceline.operations.local_backend import LocalBackend
from paceline.operations.operation import operation
from paceline.operations.schedules import redacted
from paceline.operations.worker_reports import vetted
from paceline.store.alerts import raising
from paceline.store.database import Transaction
from paceline.store.jobs.claim import exchange
from paceline.store.scope import Scope
from paceline.store.workers import groups, registry

Slots = Annotated[int, Meta(ge=0, le=MAX_SLOTS)]
_RNG: Final = Random()


class Standing(Struct, frozen=True):
    """What a worker needs to know, as of its last heartbeat."""

    live_workers: int
    due_lanes: list[str] | None
    """Given when turns may not reach this worker: it is full, or its peers lack its tasks."""
    project: str | None
    emulator_host: str | None
    lacking: list[str] = []
    """On registering: the group's targets in the service's file that this worker does not have."""


@operation("GET", "/groups", Role.VIEWER)
def list_groups(backend: LocalBackend) -> list[Group]:
    """List the groups, with their tasks, their workers and what each is running."""
    only = backend.access.groups if backend.access.scoped else None
    return backend.db.read(groups.list_groups, backend.catalog.refresh().targets, only)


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
    backend.catalog.refresh()


@operation("POST", "/workers/register", Role.SUBMITTER)
def register_worker(
    backend: LocalBackend, group: str, worker: str, slots: Slots, manifest: Manifest
) -> Standing:
    """Join a group, with its tasks and schedules. Safe to repeat."""
    _admit(backend, group, worker)
    manifest.as_json()  # Refuses one that is too large, before any lock is taken.
    try:
        backend.db.write(
            registry.register, group, worker, slots, manifest, backend.catalog.deployed
        )
    except ConfigError as error:
        raise InputError(str(error)) from None
    backend.catalog.refresh()
    backend.wake()
    expected = {name for name, t in backend.catalog.deployed.targets.items() if t.group == group}
    return replace(
        heartbeat(backend, group, worker), lacking=sorted(expected - manifest.tasks.keys())
    )


@operation("POST", "/workers/heartbeat", Role.SUBMITTER)
def heartbeat(backend: LocalBackend, group: str, worker: str, full: bool = False) -> Standing:
    """Show that a worker is alive. One that was taken for lost gets 404, and registers again."""
    _admit(backend, group, worker)
    live, due = backend.db.write(registry.heartbeat, group, worker, full)
    project, emulator = map(os.environ.get, ("GOOGLE_CLOUD_PROJECT", "PUBSUB_EMULATOR_HOST"))
    return Standing(live, due, project or None, emulator or None)


@operation("POST", "/workers/exchange", Role.SUBMITTER)
def work(
    backend: LocalBackend,
    group: str,
    worker: str,
    tasks: Annotated[tuple[str, ...], Meta(max_length=MAX_TASKS)],
    lane: Annotated[str, Meta(max_length=1000)],
    reports: Annotated[tuple[Report, ...], Meta(max_length=2 * MAX_SLOTS)] = (),
    renew: Annotated[tuple[tuple[int, str], ...], Meta(max_length=MAX_SLOTS)] = (),
    slots: Slots = 0,
    invite: bool = False,
) -> ClaimResponse:
    """Report finished jobs of a lane, renew leases, and claim up to `slots` jobs of `tasks`.

    With `invite`, what could start and was not claimed is offered to the group at once.
    """
    _admit(backend, group, worker)
    config = backend.catalog.knowing(tasks)
    ours = (name for name in tasks if name in config.targets)
    scope = Scope(frozenset(name for name in ours if config.targets[name].group == group))
    request = ClaimRequest(lane, worker, reports, renew, slots)
    grant = backend.db.write(_vet_and_exchange, request, config, scope)
    if invite and grant.wait_s == 0:
        backend.wake()
    return grant


@operation("POST", "/workers/leave", Role.SUBMITTER)
def leave_group(backend: LocalBackend, group: str, worker: str) -> None:
    """Say that a worker has stopped on purpose, so that it is not missed."""
    _admit(backend, group, worker)
    backend.db.write(registry.leave, group, worker)
    backend.wake()


def _admit(backend: LocalBackend, group: str, worker: str) -> None:
    # Being able to submit anywhere is no leave to read a group's payloads or set its schedules.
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


def _vet_and_exchange(
    tx: Transaction, request: ClaimRequest, config: Config, scope: Scope
) -> ClaimResponse:
    reports = tuple(vetted(report, tx.now) for report in request.reports)
    return exchange(tx, replace(request, reports=reports), config, scope, _RNG)
