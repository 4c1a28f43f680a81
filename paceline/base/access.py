"""What a token's holder may do."""

import hmac
from enum import StrEnum
from typing import Final

from msgspec import Struct


class Role(StrEnum):
    """Each may do all that those before it may."""

    VIEWER = "viewer"
    SUBMITTER = "submitter"
    ADMIN = "admin"

    def includes(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


class Access(Struct, frozen=True):
    role: Role
    targets: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    """With either given, the holder touches only those targets and those groups' targets."""

    @property
    def scoped(self) -> bool:
        return bool(self.targets or self.groups)


OWNER: Final = Access(Role.ADMIN)


def derive(token: str, purpose: str) -> str:
    """A secret for one purpose, from which the token cannot be had."""
    return hmac.new(token.encode(errors="replace"), purpose.encode(), "sha256").hexdigest()[:40]


def dashboard_key(owners_token: str) -> str:
    """Opens the dashboard and not the API, so that a browser need not keep the token itself."""
    return derive(owners_token, "dashboard session")
