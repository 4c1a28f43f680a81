"""Operations on worker groups: those that workers call, and those that show them."""

import os
from random import Random
from typing import Annotated, Final

from msgspec import Meta, Struct
from msgspec.structs import replace

from paceline.access import Role
from paceline.alerts.notices import Alert
from paceline.config.file import Config
from paceline.config.targets import NAME, not_a_name
from paceline.errors import ConfigError, Forbidden, InputError
from paceline.jobs.claims import Exchange, Grant, Report
from paceline.jobs.submission import check_name
from paceline.operations.operation import operation
from paceline.operations.schedules import redacted
from paceline.operations.site import Site
from paceline.store.alerts import raising
from paceline.store.database import Transaction
from paceline.store.jobs.exchange import exchange
from paceline.store.scope import Scope
from paceline.store.workers import groups, registry
from paceline.workers.manifest import MAX_TASKS, Manifest
from paceline.workers.reports import vetted
from paceline.workers.roster import MAX_SLOTS, Group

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
def list_groups(site: Site) -> list[Group]:
    """List the groups, with their tasks, their workers and what each is running."""
    only = site.access.groups if site.access.scoped else None
    return site.db.read(groups.list_groups, site.catalog.refresh().targets, only)


@operation("GET", "/alerts", Role.VIEWER)
def list_alerts(site: Site) -> list[Alert]:
    """List the open alerts, newest first."""
    visible = site.visible_targets
    return [
        replace(alert, text=redacted(site, alert.text))
        for alert in site.db.read(raising.open_alerts)
        if visible is None or alert.target in visible or alert.group in site.access.groups
    ]


@operation("POST", "/groups/remove", Role.ADMIN)
def remove_group(site: Site, group: str) -> None:
    """Stop the schedules of a group that has no live worker, and free its tasks' names."""
    site.require_unscoped("remove a group")
    site.db.write(registry.remove_group, group)
    site.catalog.refresh()


@operation("POST", "/workers/register", Role.SUBMITTER)
def register_worker(
    site: Site, group: str, worker: str, slots: Slots, manifest: Manifest
) -> Standing:
    """Join a group, with its tasks and schedules. Safe to repeat."""
    _admit(site, group, worker)
    manifest.as_json()  # Refuses one that is too large, before any lock is taken.
    try:
        site.db.write(registry.register, group, worker, slots, manifest, site.catalog.deployed)
    except ConfigError as error:
        raise InputError(str(error)) from None
    site.catalog.refresh()
    site.wake()
    expected = {name for name, t in site.catalog.deployed.targets.items() if t.group == group}
    return replace(heartbeat(site, group, worker), lacking=sorted(expected - manifest.tasks.keys()))


@operation("POST", "/workers/heartbeat", Role.SUBMITTER)
def heartbeat(site: Site, group: str, worker: str, full: bool = False) -> Standing:
    """Show that a worker is alive. One that was taken for lost gets 404, and registers again."""
    _admit(site, group, worker)
    live, due = site.db.write(registry.heartbeat, group, worker, full)
    project, emulator = map(os.environ.get, ("GOOGLE_CLOUD_PROJECT", "PUBSUB_EMULATOR_HOST"))
    return Standing(live, due, project or None, emulator or None)


@operation("POST", "/workers/exchange", Role.SUBMITTER)
def work(
    site: Site,
    group: str,
    worker: str,
    tasks: Annotated[tuple[str, ...], Meta(max_length=MAX_TASKS)],
    lane: Annotated[str, Meta(max_length=1000)],
    reports: Annotated[tuple[Report, ...], Meta(max_length=2 * MAX_SLOTS)] = (),
    renew: Annotated[tuple[tuple[int, str], ...], Meta(max_length=MAX_SLOTS)] = (),
    slots: Slots = 0,
    invite: bool = False,
) -> Grant:
    """Report finished jobs of a lane, renew leases, and claim up to `slots` jobs of `tasks`.

    With `invite`, what could start and was not claimed is offered to the group at once.
    """
    _admit(site, group, worker)
    config = site.catalog.knowing(tasks)
    ours = (name for name in tasks if name in config.targets)
    scope = Scope(frozenset(name for name in ours if config.targets[name].group == group))
    request = Exchange(lane, worker, reports, renew, slots)
    grant = site.db.write(_vet_and_exchange, request, config, scope)
    if invite and grant.wait_s == 0:
        site.wake()
    return grant


@operation("POST", "/workers/leave", Role.SUBMITTER)
def leave_group(site: Site, group: str, worker: str) -> None:
    """Say that a worker has stopped on purpose, so that it is not missed."""
    _admit(site, group, worker)
    site.db.write(registry.leave, group, worker)
    site.wake()


def _admit(site: Site, group: str, worker: str) -> None:
    # Being able to submit anywhere is no leave to read a group's payloads or set its schedules.
    is_owner = site.access.role is Role.ADMIN and not site.access.scoped
    if not (is_owner or group in site.access.groups):
        raise Forbidden(
            f"this token may not work for the group {group[:100]!r}; create one with "
            "`paceline token create NAME --role submitter --group GROUP`"
        )
    if not NAME.fullmatch(group):
        raise InputError(f"group: {not_a_name(group)}")
    if not worker:
        raise InputError("a worker's name cannot be blank")
    check_name("worker's name", worker)


def _vet_and_exchange(tx: Transaction, request: Exchange, config: Config, scope: Scope) -> Grant:
    reports = tuple(vetted(report, tx.now) for report in request.reports)
    return exchange(tx, replace(request, reports=reports), config, scope, _RNG)
