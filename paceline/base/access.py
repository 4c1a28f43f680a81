"""What a token's holder may do."""

import hmac
from enum import StrEnum
from typing import Final

from msgspec import Struct


class Role(StrEnum):
    """A token's role. Each may do all that the roles above it in this list may."""

    VIEWER = "viewer"
    SUBMITTER = "submitter"
    ADMIN = "admin"

    def includes(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


class Access(Struct, frozen=True):
    role: Role
    targets: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    """If this or `targets` is set, the holder may use only those targets and those groups' own."""
    key: str = ""
    """If set, the holder may see and use only the jobs and lanes of this key."""

    @property
    def scoped(self) -> bool:
        return bool(self.targets or self.groups or self.key)


OWNER: Final = Access(Role.ADMIN)


def derive(token: str, purpose: str) -> str:
    """Derives a secret for one purpose. The token cannot be recovered from it."""
    return hmac.new(token.encode(errors="replace"), purpose.encode(), "sha256").hexdigest()[:40]


def dashboard_key(owners_token: str) -> str:
    """A key for the dashboard and not the API, so that a browser need not keep the token."""
    return derive(owners_token, "dashboard session")
