"""What a worker tells the service about its code: names and settings, never code or commands."""

from collections.abc import Iterable
from typing import Annotated, Any, Final

import msgspec
from msgspec import Meta, Struct

from paceline.base.errors import InputError
from paceline.jobs import payloads
from paceline.schedules.config import Schedule, read_schedule

MAX_TASKS: Final = 1000
MAX_MANIFEST_BYTES: Final = 1_000_000
Table = dict[str, Any]
Tables = Annotated[dict[str, Table], Meta(max_length=MAX_TASKS)]


class Manifest(Struct, frozen=True, kw_only=True):
    source: str = ""
    """The modules that it came from. Manifests of one source are versions of one another."""
    tasks: Tables
    """Each one's pacing and retry settings, as in `paceline.toml`."""
    schedules: Tables = {}

    def as_json(self) -> str:
        text = msgspec.json.encode(self, order="sorted")
        if len(text) > MAX_MANIFEST_BYTES:
            raise InputError(
                f"the tasks and schedules take {len(text):,} bytes; "
                f"the most is {MAX_MANIFEST_BYTES:,}"
            )
        return text.decode()

    def read_schedules(self) -> dict[str, Schedule]:
        return {name: read_schedule(name, table, "UTC") for name, table in self.schedules.items()}

    @property
    def version(self) -> str:
        return payloads.short_hash(self.as_json().encode())[:12]


def combine(oldest_first: Iterable[Manifest]) -> Manifest:
    """What a group's live workers add up to, while old and new code run side by side.

    Every task can still be run, with its newest settings. The newest version of each source alone
    gives the schedules, so one that was removed stops as the roll begins.
    """
    manifests = list(oldest_first)
    newest = {manifest.source: manifest for manifest in manifests}
    return Manifest(
        tasks={name: table for one in manifests for name, table in one.tasks.items()},
        schedules={
            name: table
            for one in manifests
            if newest[one.source] is one
            for name, table in one.schedules.items()
        },
    )
