"""A target's `auth` table."""

import re
from collections.abc import Callable, Iterator
from typing import Final, Literal

from msgspec import Struct, field

from paceline.base.caching import cached_property
from paceline.base.errors import ConfigError
from paceline.calls.http.urls import UrlTemplate
from paceline.calls.templates import Field, Secret, parse

_HOOK: Final = re.compile(r"[\w.]+:\w+")
_FIELD: Final = re.compile(r"\{[^\W\d][\w. -]*(:\w+)?\??\}")
NO_FIELDS: Final = (
    "a job's {field} is not filled in here; if the braces are plain text, give the value as ${NAME}"
)
_KINDS: Final = {
    "token_url": (
        {"client_id"},
        {"client_secret", "refresh_token", "scope", "params", "client_auth"},
    ),
    "hook": (set(), set()),
    "user": (set(), {"password"}),
}
"""The key that marks each kind, with the keys that it needs and those that it may have."""


class Auth(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, dict=True):
    """Basic auth, OAuth2 or a hook. Its texts may hold `${SECRET}` and `{key}`, but no field."""

    token_url: str = ""
    client_id: str = ""
    client_secret: str = ""
    refresh_token: str = ""
    scope: str = ""
    params: dict[str, str] = field(default_factory=dict)
    client_auth: Literal["basic", "post"] | None = None
    hook: str = ""
    user: str = ""
    password: str = ""

    def check(self) -> None:
        """Raises ConfigError unless the keys describe exactly one kind of authentication."""
        given = {name for name in self.__struct_fields__ if getattr(self, name)}
        if len(kinds := sorted(given & _KINDS.keys())) != 1:
            found = " and ".join(kinds) or "none"
            raise ConfigError(f"expected one of {', '.join(_KINDS)}, found {found}")
        needed, optional = _KINDS[kinds[0]]
        if absent := needed - given:
            raise ConfigError(f"{kinds[0]} needs {min(absent)} too")
        if extra := given - needed - optional - {kinds[0]}:
            raise ConfigError(f"{min(extra)} does not go with {kinds[0]}")
        if self.hook and not _HOOK.fullmatch(self.hook):
            raise ConfigError(f'expected a hook such as "myapp.auth:token", found {self.hook!r}')
        if self.token_url:
            if not (self.client_secret or self.refresh_token):
                raise ConfigError("token_url needs client_secret or refresh_token too")
            if any(isinstance(part, Field) and part != Field("key") for part in self.url.parts):
                raise ConfigError("token_url may hold {key}, but no field of the payload")
        self.secrets  # noqa: B018  Parsing checks their names.
        for text in (self.user, self.client_id, self.scope, *self.params.values()):
            if holds_field(text.replace("{key}", "key")):
                raise ConfigError(NO_FIELDS)

    @cached_property
    def url(self) -> UrlTemplate:
        return UrlTemplate(self.token_url)

    @cached_property
    def secrets(self) -> tuple[str, ...]:
        parts = [part for text in self._texts() for part in parse(text, fields=False)]
        return tuple(part.name for part in parts if isinstance(part, Secret))

    @cached_property
    def uses_key(self) -> bool:
        return any("{key}" in text for text in self._texts())

    def _texts(self) -> Iterator[str]:
        yield from (self.token_url, self.client_id, self.client_secret, self.refresh_token)
        yield from (self.scope, self.user, self.password, *self.params.values())


def holds_field(text: str) -> bool:
    """Whether text that takes only secrets has a `{field}`, which would be sent as it stands."""
    return any(isinstance(p, str) and _FIELD.search(p) for p in parse(text, fields=False))


def fill(text: str, key: str, secret: Callable[[str], str]) -> str:
    """Fills in `{key}` and the secrets in one of the table's texts."""
    return "".join(
        part.replace("{key}", key) if isinstance(part, str) else secret(part.name)
        for part in parse(text, fields=False)
    )
