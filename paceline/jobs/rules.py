"""What the store needs to know of the configuration, which it cannot see itself."""

from collections.abc import Mapping
from typing import Protocol

from paceline.jobs.lifecycle import Retries
from paceline.pacing.policy import QuotaPolicy
from paceline.pacing.shared_hold import SharedKind


class JobRules(Protocol):
    """Answers for any target, since a process may record calls of targets that it does not know."""

    def retries(self, target: str) -> Retries:
        """The defaults, for an unknown target."""

    def policy(self, target: str) -> QuotaPolicy | None:
        """The limits of the target's quota. None leaves a lane with those that it last had."""

    def shared(self, target: str) -> Mapping[SharedKind, str]:
        """Names the credential and the host, where all of the target's keys use the same one."""
