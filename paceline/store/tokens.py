"""Creating, checking and revoking tokens, and the links that sign in to the dashboard once."""

import hashlib
import secrets
from typing import Final

import msgspec
from msgspec import Struct
from sqlalchemy import bindparam, delete, insert, select

from paceline.base.access import Access
from paceline.base.errors import InputError, NotFound
from paceline.store.schema.tokens import sign_in_links, tokens
from paceline.store.transaction import Transaction

TRUSTED_S: Final = 0.1
"""How long a service may reuse a lookup, which spares a burst of requests nearly all of them."""
LINK_LASTS_S: Final = 600.0
_FOR_KEY: Final = "plk_"
_ACCESS: Final = select(tokens.c.access).where(tokens.c.hash == bindparam("hash"))


class Token(Struct, frozen=True):
    name: str
    access: Access
    created_at: float


def create(tx: Transaction, name: str, access: Access) -> str:
    """Creates a token and returns it. Only its hash is stored, so it cannot be shown again."""
    if tx.execute(select(tokens.c.name).where(tokens.c.name == name)).first():
        raise InputError(f"there is already a token named {name!r}")
    token = f"{_FOR_KEY if access.key else 'pl_'}{secrets.token_urlsafe(32)}"
    granted = msgspec.json.encode(access).decode()
    tx.execute(
        insert(tokens).values(name=name, hash=_hash(token), access=granted, created_at=tx.now)
    )
    return token


def access_of(tx: Transaction, token: str) -> Access | None:
    granted = tx.execute(_ACCESS, {"hash": _hash(token)}).scalar()
    return msgspec.json.decode(granted, type=Access) if granted else None


def list_tokens(tx: Transaction, key: str | None = None) -> list[Token]:
    """All the tokens, or those that are limited to `key`."""
    query = select(tokens).order_by(tokens.c.name)
    if key is not None:
        query = query.where(
            tokens.c.access.contains(msgspec.json.encode(key).decode(), autoescape=True)
        )
    found = [
        Token(row.name, msgspec.json.decode(row.access, type=Access), row.created_at)
        for row in tx.execute(query)
    ]
    return [token for token in found if key in (None, token.access.key)]


def revoke(tx: Transaction, name: str) -> None:
    if not tx.execute(delete(tokens).where(tokens.c.name == name)).rowcount:
        raise NotFound(f"there is no token named {name!r}")


def create_link_key(tx: Transaction) -> str:
    """Returns a key that signs in to the dashboard as an admin, once, within LINK_LASTS_S."""
    key = secrets.token_urlsafe(32)
    tx.execute(delete(sign_in_links).where(sign_in_links.c.expires_at < tx.now))
    tx.execute(insert(sign_in_links).values(hash=_hash(key), expires_at=tx.now + LINK_LASTS_S))
    return key


def spend_link_key(tx: Transaction, key: str) -> bool:
    """Uses up a key, and returns whether it was valid. Of two requests, only one succeeds."""
    valid = sign_in_links.c.hash == _hash(key), sign_in_links.c.expires_at >= tx.now
    return bool(tx.execute(delete(sign_in_links).where(*valid)).rowcount)


def _hash(token: str) -> str:
    # A token is 256 random bits, so it needs no salt and no slow hash.
    digest = hashlib.sha256(token.encode(errors="replace")).hexdigest()
    # An older release would ignore the token's key and show it every job, so it must not find it.
    return _FOR_KEY + digest if token.startswith(_FOR_KEY) else digest
