"""What the store and the broker need to know of the configuration, which they cannot see."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from paceline.jobs.batches import Caps, Item
from paceline.jobs.claims import Claim
from paceline.jobs.spending import Price
from paceline.jobs.state import Retries
from paceline.pacing.policy import QuotaPolicy
from paceline.pacing.shared_hold import SharedKind
from paceline.replies.pages.settings import PageSettings


class PayloadReader(Protocol):
    """What a target's action makes of a payload. `paceline.calls.action` describes each member."""

    @property
    def fields(self) -> dict[str, bool]: ...
    @property
    def sends_payload(self) -> bool: ...
    def check(self, payload: Any, key: str) -> bytes | None: ...


@runtime_checkable
class Lookup(Protocol):
    """An action whose equal requests may share one reply."""

    @property
    def shares_lookups(self) -> bool: ...

    def lookup(self, payload_text: bytes, key: str) -> str | None:
        """What identifies a job's request, or None if it cannot be made."""


class TargetRules(Protocol):
    """The settings of a target that shape its jobs, under their names in paceline.toml."""

    @property
    def name(self) -> str: ...
    @property
    def action(self) -> PayloadReader: ...
    @property
    def quota(self) -> str: ...
    @property
    def group(self) -> str | None: ...
    @property
    def key(self) -> str | None: ...
    @property
    def price(self) -> Price | None: ...
    @property
    def max_tokens_per_call(self) -> int | None: ...
    @property
    def order_field(self) -> str | None: ...
    @property
    def cost(self) -> str | None: ...
    @property
    def on_success(self) -> str | None: ...
    @property
    def on_failure(self) -> str | None: ...
    @property
    def deadline(self) -> float | None: ...
    @property
    def steps(self) -> tuple[str, ...]: ...
    @property
    def pages(self) -> PageSettings | None: ...
    @property
    def reads_pages(self) -> bool: ...
    @property
    def series(self) -> str: ...
    def order_key(self, payload: Any) -> str: ...


Targets = Mapping[str, TargetRules]


class Batching(Protocol):
    """How a target puts several jobs into one call."""

    @property
    def caps(self) -> Caps: ...

    def weigh(self, job: Claim) -> Item:
        """What a job adds to a batch. Never raises."""

    def envelope(self, key: str) -> bytes:
        """The body of a batch with no items."""


class JobRules(Protocol):
    """Answers for any target, since a process may record calls of targets that it does not know."""

    @property
    def targets(self) -> Targets:
        """Those that this process knows, by name."""

    @property
    def ad_hoc(self) -> frozenset[str]:
        """The targets whose quota holds for one run alone, as each may be for another account."""

    @property
    def batching(self) -> Mapping[str, Batching]:
        """By name, the targets that send batches."""

    @property
    def batch_sizes(self) -> Mapping[str, int]:
        """By target, the largest batch that its jobs may be in, at any step."""

    @property
    def step_quotas(self) -> frozenset[str]:
        """The quotas in which a step may take a job out of the lane that it was in."""

    def target(self, name: str | None) -> TargetRules:
        """The default target if there is no name. Raises UnknownTarget."""

    def retries(self, target: str) -> Retries:
        """The defaults, for an unknown target."""

    def policy(self, target: str) -> QuotaPolicy | None:
        """The limits of the target's quota. None leaves a lane with those that it last had."""

    def shared(self, target: str) -> Mapping[SharedKind, str]:
        """Names the credential and the host, where all of the target's keys use the same one."""
