"""Looks up the value of a `${NAME}`, and masks such values in whatever is stored."""

import html
import json
import math
import os
import re
import time
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, Final, TypeVar
from urllib.parse import quote, quote_plus

import msgspec

from paceline.calls.credentials import by_key, names, secret_manager
from paceline.calls.credentials.renewal import Credential, CredentialCache, CredentialError

T = TypeVar("T")

MASK: Final = "[secret]"
PATH_SAFE: Final = "/:@!$&'()*+,;="
"""What a secret may keep unencoded in a URL's path."""
_SHORTEST_MASKED: Final = 6  # Masking a shorter value would mostly hit innocent text.
_CORE: Final = re.compile(r"(?:bearer|basic|token) +(.+)|https?://[^/]+/(.{20,})", re.IGNORECASE)
_JSON_VALUE: Final = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*')
SENSITIVE: Final = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|(^|_)KEY(_|$)|APIKEY", re.IGNORECASE)
KEYS_OF_DATA: Final = "sort|order|group|partition|cache"
"""Before "key", these words name a field or a place, and never a credential."""
_DESCRIBES_A_KEY: Final = re.compile(
    rf"({KEYS_OF_DATA}|routing)_KEY$|TOKENIZER"
    r"|_(PREFIX|SUFFIX|NAME|FIELD|COLUMN|HEADER|TYPE|MODEL)$",
    re.IGNORECASE,
)
_PLAIN_WORDS: Final = re.compile(r"[a-zA-Z]{1,12}([-_.:/ ]+[a-zA-Z]{1,12})*[-_.:/]?")
_PASSWORD_IN_URL: Final = re.compile(r"://[^/:@]*:([^/@]+)@")
_SHORT_LIFE_S: Final = 0.5


class UsedSecrets:
    """The secrets that went into one call, kept so as to mask them and to renew them on a 401.

    It belongs to that call's thread. All its lookups together wait at most `timeout_s`.
    """

    def __init__(
        self, key: str, known: Iterable[str] = (), timeout_s: float = math.inf, target: str = ""
    ) -> None:
        self._target = target
        self._deadline = time.monotonic() + timeout_s
        self.key = key
        self.values = list(known)
        self.issued: list[Credential[Any]] = []
        self.waited_s = 0.0
        """The time spent waiting for credentials that the next call will find ready."""

    def take(self, source: CredentialCache[T]) -> T:
        """Returns the source's current credential, and notes how long the call waited for it."""
        asked_at = time.monotonic()
        issued = source.get(self._deadline - asked_at, target=self._target, key=self.key)
        self.issued.append(issued)
        now = time.monotonic()
        # A credential that is already due for renewal would make the next call wait too. That wait
        # is not counted, or every call would give up its permit and none would be made.
        if issued.renew_at > now + _SHORT_LIFE_S:
            self.waited_s += now - asked_at
        return issued.value

    def resolve(self, name: str) -> str:
        """Returns a secret's value. `{key}` in its name selects one tenant's, with no fallback."""
        owner = self.key if "{key}" in name else ""
        name = names.for_key(name, self.key)
        if secret := stored_as(name):
            value = self.take(secret_manager.latest(secret, owner))
        elif not (value := os.environ.get(name, "").strip()):
            raise CredentialError(f"the environment variable {name} is not set")
        self.values.append(value)
        return value

    def accept(self) -> None:
        """Records that the API accepted these credentials."""
        for issued in self.issued:
            issued.accepted = True

    def reject(self) -> bool:
        """Marks the credentials for renewal, and returns whether a retry may then succeed."""
        now = time.monotonic()
        may_help = [issued.reject(now) for issued in self.issued]
        return bool(may_help) and all(may_help)


def forget(is_erased: Callable[[str], bool]) -> None:
    """Drops the credentials that this process holds for the keys that pass `is_erased`."""
    by_key.forget(is_erased)
    _spellings.cache_clear()


def stored_as(name: str) -> str | None:
    """The Secret Manager secret that a name stands for, or None if it is a variable's."""
    if name.startswith(names.MANAGED):
        return name.removeprefix(names.MANAGED)
    if os.environ.get(name, "").strip() or not secret_manager.backs_environment():
        return None
    return secret_manager.DEPLOYED + name


def missing(wanted: Iterable[str]) -> list[str]:
    """The unset environment variables, among the names that need no key."""
    if secret_manager.backs_environment():
        return []
    plain = [name for name in wanted if "{key}" not in name and not name.startswith(names.MANAGED)]
    return [name for name in plain if not os.environ.get(name, "").strip()]


def expand(setting: str) -> str:
    """Returns the secret if `setting` is exactly `${NAME}`, and otherwise the setting itself."""
    if not (setting.startswith("${") and setting.endswith("}")):
        return setting
    names.check(setting[2:-1])
    return UsedSecrets("").resolve(setting[2:-1])


def mask(text: bytes, secrets: Iterable[str]) -> bytes:
    """Replaces each secret with MASK. APIs echo credentials, most often when they reject them."""
    for spelling in _spellings(tuple(secrets)):
        text = text.replace(spelling, MASK.encode())
    return text


def mask_reply(body: bytes, secrets: Iterable[str], *, cut: bool = False) -> bytes:
    """Like `mask`, but JSON stays valid, and a body that was `cut` keeps no start of a secret."""
    secrets = tuple(secrets)
    spellings = _spellings(secrets)
    masked = mask(body, secrets)
    if cut:
        starts = (text[:n] for text in spellings for n in range(_SHORTEST_MASKED, len(text)))
        if start := max(filter(masked.endswith, starts), key=len, default=b""):
            return masked.removesuffix(start) + MASK.encode()
    if masked == body or _is_json(masked) or not _is_json(body):
        return masked
    hidden = f'"{MASK}"'.encode()

    def mask_value(found: re.Match[bytes]) -> bytes:
        if not found[0].startswith(b'"'):  # Digits inside a longer number are chance, not an echo.
            return hidden if found[0] in spellings else found[0]
        text = mask(found[0], secrets)
        return text if text == found[0] or _is_json(text) else hidden

    # Only a secret with a quote in it can reach across values. Hiding it matters more than syntax.
    return mask(_JSON_VALUE.sub(mask_value, body), [text for text in secrets if '"' in text])


def _is_json(text: bytes) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


@lru_cache(maxsize=4096)
def _spellings(secrets: tuple[str, ...]) -> list[bytes]:
    """Each secret as it may be echoed: plain, or escaped for JSON, HTML or a URL.

    The longest come first, so that masking a secret inside another does not expose the rest.
    """
    # The token of "Bearer TOKEN" and the path of a webhook's URL get echoed on their own.
    cores = [core[1] or core[2] for secret in secrets if (core := _CORE.fullmatch(secret))]
    found = set()
    for secret in (*secrets, *cores):
        if len(secret) >= _SHORTEST_MASKED:
            raw = secret.encode(errors="surrogateescape")
            in_json = json.dumps(secret)[1:-1]
            texts = (
                in_json,
                in_json.replace("/", "\\/"),  # PHP
                re.sub(r"[<>&]", lambda c: f"\\u{ord(c[0]):04x}", in_json),  # Go
                re.sub(r"[<>&'+]", lambda c: f"\\u{ord(c[0]):04X}", in_json),  # .NET
                html.escape(secret),
                quote(raw, safe=""),
                quote(raw, safe=PATH_SAFE),
                quote_plus(raw),
            )
            found |= {raw, *(text.encode(errors="surrogateescape") for text in texts)}
    return sorted(found, key=len, reverse=True)


def own_variables() -> set[str]:
    """Paceline's variables, and those that they point to with `${NAME}`."""
    names = {name for name in os.environ if name.startswith("PACELINE_")}
    values = (os.environ[name] for name in names)
    return names | {value[2:-1] for value in values if value.startswith("${")}


def secret_values() -> list[str]:
    """The secrets in this process's environment, which a task or command may print."""
    found = []
    for name, value in os.environ.items():
        # Masking SORT_KEY=created_at would change every result that has those words.
        is_setting = _DESCRIBES_A_KEY.search(name) and _PLAIN_WORDS.fullmatch(value)
        if (SENSITIVE.search(name) and not is_setting) or name == "PACELINE_DATABASE_URL":
            found.append(os.environ.get(value[2:-1], "") if value.startswith("${") else value)
        found += _PASSWORD_IN_URL.findall(value)
    return sorted({value.strip() for value in found})
