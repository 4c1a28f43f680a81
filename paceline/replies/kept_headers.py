"""Chooses which of a reply's headers may be stored, for `--pick NAME=header:X`.

An API can issue a secret that Paceline has never seen, so headers are judged by name and by form.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Final

MOST_CHARACTERS: Final = 4000
"""For the names and values of one reply. The longest headers give way first."""
_SHORTEST_COOKIE: Final = 16  # A shorter value, such as a language or an id, may recur by chance.
_SECRET_NAME: Final = re.compile(
    r"cookie|token(?!s)|secret|passw|credential|session|signature|[cx]srf|jwt|nonce|bearer"
    r"|auth(?!or(?!i[sz]))|(api|access|private)key"
    r"|(?<![a-z])((?<!idempotency[-_])key|sid|sig|otp|pwd)(?![a-z])"
)
_COOKIE_VALUE: Final = re.compile(r'(?:^|,)\s*[^=;,\s]+="?([^;,"]*)')
_PARAMETER: Final = re.compile(r"""(?<![\w.%-])([\w.%-]+)=("[^"]*"|[^&;,#?>\s]+)""")
_SECRET_FORM: Final = re.compile(
    r"(?<![\w-])eyJ[\w-]+\.[\w-]+\.[\w.-]*"  # A JSON Web Token.
    r"|(?<=[Bb]earer )[^\s,]+"
    r"|(?<=://)[^/:@\s]*:[^/@\s]+(?=@)"
)
_SIGN_OF_SECRET: Final = re.compile(r"[=@]|eyJ|earer ")
"""Neither pattern above can match without one of these, and most headers have none."""


@lru_cache(maxsize=1024)
def names_secret(name: str) -> bool:
    """Whether a header or a URL's parameter of this name is likely to hold a secret."""
    return bool(_SECRET_NAME.search(name.lower()))


def kept_headers(
    headers: Mapping[str, str], hidden: str, mask: Callable[[str], str] = str
) -> dict[str, str]:
    """The headers by lower-case name, with `hidden` in place of each secret within a value.

    `mask` hides the secrets that the request used.
    """
    headers = {name.lower(): headers[name] for name in headers}
    cookies = _COOKIE_VALUE.findall(headers.get("set-cookie", ""))
    cookies = [value for value in cookies if len(value) >= _SHORTEST_COOKIE]
    kept, room = {}, MOST_CHARACTERS
    plain = [(name, value) for name, value in headers.items() if not names_secret(name)]
    for name, value in sorted(plain, key=lambda header: len(header[1])):
        if len(value) > room:
            break
        value = mask(value)
        for cookie in cookies:
            value = value.replace(cookie, hidden)
        if _SIGN_OF_SECRET.search(value):
            value = _without_secrets(value, hidden)
        if (room := room - len(name) - len(value)) >= 0:
            kept[name] = value
    return kept


def _without_secrets(value: str, hidden: str) -> str:
    def parameter(found: re.Match[str]) -> str:
        return f"{found[1]}={hidden}" if names_secret(found[1]) else found[0]

    return _PARAMETER.sub(parameter, _SECRET_FORM.sub(hidden, value))
