"""A schedule's owner, which alone may change it: the file, the API, a program or a group."""

from typing import Final

from paceline.base.errors import ConfigError

FILE: Final = "file"
API: Final = "api"
"""The owner of those added at run time."""
PROGRAM: Final = "program:"
"""How the owner of a Scheduler's begins."""


def origin(owner: str) -> str:
    known = {FILE: "in paceline.toml", API: "at run time"}
    return known.get(owner) or f"by the {owner.replace(':', ' ')}"


class NameTaken(ConfigError):
    def __init__(self, owner: str, holders: dict[str, str]) -> None:
        name, holder = next(iter(holders.items()))
        super().__init__(
            f"the schedule {name!r} is defined {origin(holder)}, so it cannot also be defined"
            f" {origin(owner)}; rename or remove one"
        )
        self.names = set(holders)
