"""The names of secrets, and the rules that stop a job's key from selecting any secret or host."""

import re
from typing import Final

from paceline.base.errors import ConfigError, InputError

MANAGED: Final = "secret:"
_DNS_LABEL: Final = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_SECRET_ID: Final = re.compile(r"[A-Za-z0-9_-]{1,255}")
_FIXED_PREFIX: Final = re.compile(r"[A-Z0-9][A-Z0-9_]*_")
_OWN_PREFIXES: Final = ("PACELINE_", "DATABASE_")  # DATABASE_URL often holds the store's password.


def label(key: str) -> str:
    """Returns the key if it is a valid DNS label, and otherwise raises InputError."""
    if not _DNS_LABEL.fullmatch(key):
        raise InputError(
            "this target needs a key of lower-case letters, digits and hyphens, since the key "
            f"selects its host or credential; the key is {key!r}"
        )
    return key


def check(name: str) -> None:
    """Raises ConfigError for a malformed name, or for `{key}` without a safe prefix before it."""
    bare = name.removeprefix(MANAGED)
    if bare != name and not _SECRET_ID.fullmatch(bare.replace("{key}", "k")):
        raise ConfigError(f"expected letters, digits, '-' and '_' after `secret:`, found {bare!r}")
    prefix, keyed, _ = bare.partition("{key}")
    prefix = _as_variable(prefix)
    if keyed and (not _FIXED_PREFIX.fullmatch(prefix) or prefix.startswith(_OWN_PREFIXES)):
        raise ConfigError(
            "expected a prefix of your own before {key}, as in ${TOKEN_{key}}, so that a job "
            f"cannot choose any other secret; found ${{{name}}}"
        )


def for_key(name: str, key: str) -> str:
    """Fills in `{key}`. A valid key has no capitals or underscores, so no two share a name."""
    if "{key}" not in name:
        return name
    check(name)
    key = label(key)
    return name.replace("{key}", key if name.startswith(MANAGED) else _as_variable(key))


def _as_variable(text: str) -> str:
    return text.upper().replace("-", "_")
