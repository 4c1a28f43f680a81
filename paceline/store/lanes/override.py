"""The limits that an operator has set on a lane, and how they combine with the configured ones."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
from msgspec.structs import asdict, astuple, replace

from paceline.pacing.policy import Limit, Policy, merge_limits


class _StoredLimit(Limit, frozen=True):
    """The column is a list of limits, so each of them carries the flag of the whole list."""

    keeps_configured: bool = False


_decode = msgspec.json.Decoder(list[_StoredLimit]).decode


class Override(NamedTuple):
    limits: tuple[Limit, ...] = ()
    replaces_all: bool = False
    """No configured limit applies. Otherwise those of other periods do, as the file has them."""

    @classmethod
    def decode(cls, column: str | None) -> Self:
        if column is None:
            return cls()
        stored = _decode(column)
        limits = tuple(Limit(*astuple(limit)[:-1]) for limit in stored)
        return cls(limits, not any(limit.keeps_configured for limit in stored))

    def encode(self) -> str | None:
        if not (self.limits or self.replaces_all):
            return None
        keeps = not self.replaces_all
        stored = [_StoredLimit(**asdict(limit), keeps_configured=keeps) for limit in self.limits]
        return msgspec.json.encode(stored).decode()

    def changed(self, limits: Sequence[Limit] | None, replace_all: bool) -> "Override":
        """The override after an operator sets `limits`. None removes it."""
        if limits is None:
            return Override()
        if replace_all:
            return Override(tuple(limits), replaces_all=True)
        return Override(merge_limits(self.limits, limits), self.replaces_all)

    def apply(self, configured: Policy) -> Policy:
        if not (self.limits or self.replaces_all):
            return configured
        limits = merge_limits(() if self.replaces_all else configured.limits, self.limits)
        return replace(configured, limits=tuple(dict.fromkeys(limits + configured.run_limits)))
