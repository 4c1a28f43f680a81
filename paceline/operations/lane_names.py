"""Reads a lane's name as users write it, the same way for every operation."""

from collections.abc import Mapping

from msgspec.structs import replace

from paceline.base.errors import InputError, NotFound
from paceline.jobs.records import JobFilter
from paceline.jobs.rules import Targets
from paceline.jobs.submission import check_name, split_lane
from paceline.operations.local_backend import LocalBackend
from paceline.store.lanes import control, target_quotas


def resolve(backend: LocalBackend, lane: str) -> str:
    """Puts a target's quota in place of its name. Raises NotFound for an unknown name.

    The key need not have had a job, so that a tenant can be paused or limited in advance.
    """
    name, key = split_lane(lane)
    check_name("key", key)
    if name != lane:
        backend.require_key(key)
    targets = backend.targets
    quotas = {target.quota for target in targets.values()}
    quota = targets[name].quota if name in targets and name not in quotas else name
    # A lane may have outlived its target, or come from `send --to URL`.
    if quota not in quotas and (
        backend.access.scoped or not backend.db.read(control.has_lane, quota)
    ):
        known = ", ".join(sorted(targets)) or "none"
        raise NotFound(f"there is no lane, target or quota {lane!r}; the targets are: {known}")
    return quota + lane.removeprefix(name)


def quotas_in_use(backend: LocalBackend) -> dict[str, str]:
    config = backend.registry.config
    return backend.db.read(target_quotas.in_use, config, config.targets)


def follow_move(
    lane: str, found: str, targets: Targets, in_use: Mapping[str, str]
) -> tuple[str, tuple[str, ...]]:
    """The store's name for a `lane` that resolved to `found`, and the targets that it names."""
    name, quota = split_lane(lane)[0], split_lane(found)[0]
    named = tuple(
        n for n, target in targets.items() if target.quota == quota and name in (quota, n)
    )
    meant = {in_use.get(target, quota) for target in named}
    actual = quota if quota in meant else min(meant, default=quota)
    return actual + found.removeprefix(quota), named


def narrow(
    backend: LocalBackend, wanted: JobFilter, in_use: Mapping[str, str] | None = None
) -> JobFilter:
    """Resolves a filter's lane, and limits the filter to the token's scope.

    A lane that is named by a target selects that target's jobs, not all that share its quota.
    A caller that has read the quotas `in_use` passes them.
    """
    if wanted.lane is not None:
        found, key = resolve(backend, wanted.lane), split_lane(wanted.lane)[1]
        in_use = in_use or quotas_in_use(backend)
        lane, named = follow_move(wanted.lane, found, backend.registry.config.targets, in_use)
        if key and not backend.db.read(control.has_lane, lane):
            raise NotFound(f"there is no lane {wanted.lane!r}: no job has had the key {key!r}")
        if lane != wanted.lane:
            targets = tuple(n for n in named if wanted.targets is None or n in wanted.targets)
            wanted = replace(wanted, lane=lane, targets=targets)
    return backend.narrow(wanted)


def alone(lane: str) -> str:
    """The name that means only this stored lane, even if it is the one with no key."""
    return lane if "/" in lane else f"{lane}/"


def admit_key(backend: LocalBackend, key: str, verb: str) -> None:
    """Checks a request that acts on all of a key's lanes, whatever their targets."""
    backend.require_unscoped(f"{verb} a key")
    if not key:
        raise InputError(f"say which key to {verb}")
    check_name("key", key)
