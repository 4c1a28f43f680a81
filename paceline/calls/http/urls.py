"""URL templates. Each value is encoded for its part of the URL, so it cannot alter the others."""

import re
from collections.abc import Callable
from typing import Any, Final
from urllib.parse import parse_qsl, quote

from paceline.base.errors import ConfigError, InputError
from paceline.calls.conversions import refuse_shortened
from paceline.calls.credentials.names import label
from paceline.calls.secrets import PATH_SAFE
from paceline.calls.templates import OMIT, Field, Part, Secret, parse
from paceline.jobs import payloads

_FIXED_SUFFIX: Final = re.compile(r"\.([a-z0-9-]+\.)+[a-z][a-z0-9-]*(:\d+)?([/?]|$)", re.IGNORECASE)
_ORIGIN: Final = re.compile(r"https?://(\[[0-9a-f:.]+\]|[\w.-]+)(:(\d{1,5}))?([/?]|$)", re.I)
_AUTHORITY: Final = re.compile(r"^https?://[^/?#]*", re.IGNORECASE)
_NEEDS_ENCODING: Final = re.compile(rf"%(?![0-9A-Fa-f]{{2}})|[^\w.~%?{PATH_SAFE}-]", re.ASCII)
_LAST_PORT: Final = 65535


class UrlTemplate:
    """A parsed `url`. Raises ConfigError if it is malformed, or lets a job choose the host."""

    def __init__(self, text: str) -> None:
        self.parts = tuple(map(_tidied, parse(_AUTHORITY.sub(_ascii_host, text.strip()))))
        self._places: list[str] = []
        outline = ""  # The URL so far, with a dummy value for each placeholder.
        for index, part in enumerate(self.parts):
            after_scheme = outline.partition("://")[2] if "://" in outline else outline
            place = "query" if "?" in after_scheme else "path" if "/" in after_scheme else "host"
            self._places.append(place)
            if isinstance(part, Field) and place == "host":
                self._check_host_field(index, outline)
            if isinstance(part, Secret) and place == "host":
                # A secret may stand for the whole origin, a host name or a port.
                outline += "0" if outline else "https://host"
            else:
                outline += part if isinstance(part, str) else "x"
        if "@" in re.split(r"[/?]", outline.partition("://")[2])[0]:
            raise ConfigError("expected no user or password in it; put those in `auth`")
        if not (origin := _ORIGIN.match(outline)) or int(origin[3] or 0) > _LAST_PORT:
            found = "/".join(text.partition("?")[0].split("/")[:3])  # A path may be a secret.
            raise ConfigError(f"expected an address such as https://host/path, found {found!r}")
        query = parse_qsl(outline.partition("?")[2], keep_blank_values=True)
        self.parameters = frozenset(name for name, _ in query)

    def _check_host_field(self, index: int, before: str) -> None:
        after = self.parts[index + 1] if index + 1 < len(self.parts) else None
        if not (
            self.parts[index] == Field("key")
            and before.endswith(("://", "."))
            and isinstance(after, str)
            and _FIXED_SUFFIX.match(after)
        ):
            raise ConfigError(
                "a job cannot choose the host, except as in https://{key}.example.com"
            )

    def fill(self, payload: Any, key: str, secret: Callable[[str], str]) -> str:
        filled = []
        for part, place in zip(self.parts, self._places, strict=True):
            if isinstance(part, str):
                filled.append(part)
            elif isinstance(part, Secret):
                filled.append(_encoded_secret(secret(part.name), place))
            elif place == "host":
                filled.append(label(key))
            else:
                filled.append(_encoded_field(part, place, payload, key))
        return "".join(filled)


class RelativeUrl:
    """A template such as /users/{id}, which an item of a batch has as its address."""

    def __init__(self, parts: tuple[Part, ...]) -> None:
        self._parts = parts

    @classmethod
    def parse(cls, text: object) -> "RelativeUrl | None":
        """None unless it starts with a relative path. A whole address may be a record's data."""
        parts = parse(text) if isinstance(text, str) else ()
        return cls(parts) if parts and isinstance(parts[0], str) and "://" not in parts[0] else None

    def fill(self, payload: Any, key: str, secret: Callable[[str], str]) -> str:
        filled = ""
        for part in self._parts:
            place = "query" if "?" in filled else "path"
            if isinstance(part, Secret):
                filled += _encoded_secret(secret(part.name), place)
            else:
                filled += (
                    part if isinstance(part, str) else _encoded_field(part, place, payload, key)
                )
        return filled


def _ascii_host(authority: re.Match[str]) -> str:
    if authority[0].isascii():
        return authority[0]
    import idna

    def encode(word: re.Match[str]) -> str:
        return word[0] if word[0].isascii() else idna.encode(word[0], uts46=True).decode()

    try:
        return re.sub(r"[^./:@{}]+", encode, authority[0])
    except idna.IDNAError:
        raise ConfigError("expected a valid international host name") from None


def _tidied(part: Part) -> Part:
    """Percent-encodes literal text. Given one stray %, urllib3 would encode every value twice."""
    if not isinstance(part, str):
        return part
    if "#" in part:
        raise ConfigError("a fragment is never sent; remove it, or write %23 for a plain #")
    host = ipv6[0] if (ipv6 := re.match(r"https?://\[[^/?]*", part, re.IGNORECASE)) else ""
    return host + _NEEDS_ENCODING.sub(lambda found: quote(found[0], safe=""), part[len(host) :])


def _encoded_secret(value: str, place: str) -> str:
    if place == "host":
        return value.partition("#")[0]
    return quote(value, safe=PATH_SAFE if place == "path" else "", errors="surrogateescape")


def check_parameter(field: Field, payload: Any, key: str) -> None:
    """Refuses a blank required filter, which an API would ignore, matching every record."""
    value = field.read(payload, key)
    if not field.kind:
        refuse_shortened(field.name, value)
    is_blank = not value.strip() if isinstance(value, str) else value in (None, [], {})
    if is_blank and not field.optional:
        raise InputError(
            f"the field {field.name!r} is part of the URL's query; it cannot be blank. "
            f"If it may be, write {{{field.name}{field.kind and ':'}{field.kind}?}}"
        )


def _encoded_field(field: Field, place: str, payload: Any, key: str) -> str:
    if place == "query":
        check_parameter(field, payload, key)
    value = field.read(payload, key)
    if place == "path":
        refuse_shortened(field.name, value)
    text = "" if value in (OMIT, None, "") else payloads.as_text(field.convert(value))
    if place == "path" and (text in ("", ".", "..") or isinstance(value, dict | list)):
        raise InputError(f"the field {field.name!r} is part of the URL; it cannot be {text[:40]!r}")
    return quote(text, safe="")
