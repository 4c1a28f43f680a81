"""The operation behind live calls."""

from random import Random
from typing import Final

from msgspec.structs import replace

from paceline.base.access import Role
from paceline.base.errors import Forbidden, InputError
from paceline.base.names import NAME, not_a_name
from paceline.jobs.permits import PermitRequest, PermitResponse
from paceline.jobs.submission import check_name
from paceline.operations.local_backend import LocalBackend
from paceline.operations.operation import operation
from paceline.store.lanes import live

_RNG: Final = Random()


@operation("POST", "/permits", Role.SUBMITTER)
def take_permits(backend: LocalBackend, request: PermitRequest) -> PermitResponse:
    """Report the replies to live calls, and take permits for the next ones."""
    check_lane(request.quota, request.key)
    name, targets = request.quota, backend.targets
    target = next((each for each in targets.values() if each.quota == name), targets.get(name))
    if target is None and backend.access.scoped:
        raise Forbidden(f"this token may not touch the quota {name!r}")
    if target:
        request = replace(request, quota=target.quota)
    rules, name = backend.registry.config, target.name if target else ""
    # Live calls are not durable, and the disk would be most of what pacing adds to each.
    return backend.db.write_unsynced(live.exchange, request, rules, name, _RNG)


def check_lane(quota: str, key: str) -> None:
    if not NAME.fullmatch(quota):
        raise InputError(f"quota: {not_a_name(quota)}")
    check_name("key", key)
