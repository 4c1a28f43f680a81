"""What a token that is limited to one key may submit."""

import re
from collections.abc import Iterable
from typing import Final

from msgspec.structs import replace

from paceline.base.access import Access
from paceline.base.errors import Forbidden
from paceline.config.file import Config
from paceline.jobs import payloads
from paceline.jobs.rules import TargetRules
from paceline.jobs.submission import NewJob, Submission, key_of, prepare

_RANDOM_ID: Final = re.compile(r"[0-9a-f]{32}")


def refuse_listeners(targets: Iterable[TargetRules], access: Access, config: Config) -> None:
    """A callback's target believes its payload, so a tenant could tell it of another's job."""
    for name in config.listeners.intersection(t.name for t in targets).difference(access.targets):
        raise Forbidden(
            f"{name} takes callbacks or alerts, so a token that is limited to one key can submit "
            f"to it only if it was created with --target {name}"
        )


def prepare_for_key(key: str, job: Submission, target: TargetRules) -> NewJob:
    """Gives the job the key. Refuses one that could reach another key's account, ids or quota."""
    payload = payloads.decode(job.payload)
    if {job.key, key_of("", target, payload)} - {"", key}:
        raise Forbidden(f"this token is limited to the key {key!r}")
    # All of a target's keys share its ids, so any other could be taken from another key, or probed.
    is_random = job.origin == "generated" and _RANDOM_ID.fullmatch(job.id)
    if not (is_random or job.id.startswith(f"{key}:")):
        raise Forbidden(f"this token's ids have to start with {f'{key}:'!r}, or be left out")
    if job.cost < 1:
        raise Forbidden("this token cannot give a job a cost below 1")
    return prepare(replace(job, key=key), target, payload)
