"""The operation behind live calls."""

from contextlib import suppress
from random import Random
from typing import Final
from urllib.parse import urlsplit

from msgspec.structs import replace

from paceline.base.access import Role
from paceline.base.errors import Forbidden, InputError
from paceline.base.names import NAME, not_a_name
from paceline.calls.http.action import HttpAction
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


@operation("GET", "/permits/quotas", Role.SUBMITTER)
def find_quotas(backend: LocalBackend, host: str, port: int | None = None) -> list[str]:
    """List the quotas of the targets that call a host, on any port if none is given."""
    quotas, visible = set(), backend.visible_targets
    for name, target in backend.registry.deployed.targets.items():
        if isinstance(target.action, HttpAction) and (visible is None or name in visible):
            with suppress(ValueError):  # A template may stand for the port.
                url = urlsplit(target.action.url)
                its_port = url.port or (443 if url.scheme == "https" else 80)
                if url.hostname == host and port in (None, its_port):
                    quotas.add(target.quota)
    return sorted(quotas)


def check_lane(quota: str, key: str) -> None:
    if not NAME.fullmatch(quota):
        raise InputError(f"quota: {not_a_name(quota)}")
    check_name("key", key)
