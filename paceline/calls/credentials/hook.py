"""Credentials from a function of the user's."""

import os
from pathlib import Path

from paceline.base.errors import ConfigError
from paceline.base.logs import EventLog
from paceline.base.modules import import_user_module
from paceline.calls.credentials.auth_headers import AuthHeaders
from paceline.calls.credentials.renewal import CredentialError
from paceline.calls.http.action import HEADER_NAME

log = EventLog(__name__)


def ask_hook(hook: str, key: str) -> tuple[AuthHeaders, float | None]:
    module, _, name = hook.partition(":")
    folder = Path(os.environ.get("PACELINE_FOLDER", ".")).resolve()
    try:
        function = getattr(import_user_module(module, folder), name, None)
    except ConfigError as error:
        # Code that ran and failed may have put a secret in its error.
        problem = f"importing {module} raised {type(error.__cause__).__name__}"
        raise CredentialError(problem if error.__cause__ else str(error)) from None
    if not callable(function):
        raise CredentialError(f"{module} has no function {name}")
    try:
        answer = function(key)
    except (Exception, SystemExit) as error:
        log.bug("hook.crashed", hook=hook, key=key)
        raise CredentialError(f"the hook {hook} raised {type(error).__name__}") from None
    return _read_answer(hook, answer)


def _read_answer(hook: str, answer: object) -> tuple[AuthHeaders, float | None]:
    value, lifetime_s = answer if isinstance(answer, tuple) and len(answer) == 2 else (answer, None)
    if not (lifetime_s is None or (isinstance(lifetime_s, int | float) and lifetime_s > 0)):
        raise CredentialError(f"the hook {hook} needs to give a lifetime in seconds, above 0")
    if isinstance(value, str) and value.strip():
        return AuthHeaders.bearer(value.strip()), lifetime_s
    if isinstance(value, dict) and value and all(_is_header(*pair) for pair in value.items()):
        headers = {name.title(): text for name, text in value.items()}
        return AuthHeaders(headers, tuple(headers.values())), lifetime_s
    raise CredentialError(f"the hook {hook} returned neither a token nor a dict of headers")


def _is_header(name: object, value: object) -> bool:
    return isinstance(name, str) and isinstance(value, str) and bool(HEADER_NAME.fullmatch(name))
