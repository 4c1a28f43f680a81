"""An OAuth2 refresh token, which the provider may replace each time that it is used."""

import fcntl
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Final

from paceline.base.errors import ConfigError, InputError
from paceline.base.logs import EventLog
from paceline.base.state_folder import state_path
from paceline.calls.credentials import names, secret_manager, turns
from paceline.calls.credentials.auth import fill
from paceline.calls.credentials.renewal import CredentialError, SourceDown
from paceline.calls.secrets import UsedSecrets, stored_as
from paceline.calls.templates import Secret, parse

_SAVE_PAUSES_S: Final = (0.2, 1.0)

log = EventLog(__name__)


class RefreshToken:
    """Tracks the newest token, and saves it for other processes: in Secret Manager, or in a file.

    Only the thread that is running its grant's `fetch` uses it.
    """

    def __init__(self, template: str, key: str) -> None:
        self._template = template
        self._key = key
        self._configured = self._saved = self._newest = ""
        self._stored: secret_manager.Version | None = None
        self._file: TokenFile | None = None

    @contextmanager
    def current(self, secrets: UsedSecrets) -> Iterator[str]:
        """Yields the token to spend. Others wait their turn, so `replace` it within the block."""
        with ExitStack() as held:
            if secret := self._secret():
                # Some providers answer the reuse of a spent token by revoking its successors.
                held.enter_context(turns.turn(secret))
                self._stored = secret_manager.newest(secret)
                configured, self._file, saved = self._stored.value, None, None
            else:
                configured = fill(self._template, self._key, secrets.resolve)
                self._file = TokenFile(configured)
                saved = held.enter_context(self._file.locked())
            if configured != self._configured:
                self._configured = self._saved = self._newest = configured
            if saved and saved != self._saved:  # Another process has renewed it.
                self._saved = self._newest = saved
            secrets.values += (configured, self._newest)
            yield self._newest

    def replace(self, successor: str) -> None:
        """Keeps and saves the provider's new token. If saving fails, this process still has it."""
        if successor == self._newest:
            return
        self._newest = successor
        try:
            self._save()
        except CredentialError as error:
            log.warning("credentials.refresh_token_not_saved", key=self._key, error=str(error))

    def remedy(self) -> str:
        """What to tell the user when the provider refuses the token."""
        if secret := self._secret():
            return f"add a new refresh token to the secret {secret}"
        return "set a new refresh token"

    def _save(self) -> None:
        if self._file:
            self._file.save(self._newest)
            self._saved = self._newest
            return
        secret = self._secret()
        assert secret and self._stored
        for pause_s in _SAVE_PAUSES_S:  # If it is lost, a person has to sign in again.
            try:
                secret_manager.supersede(secret, self._stored, self._newest)
                return
            except SourceDown:
                time.sleep(pause_s)
        secret_manager.supersede(secret, self._stored, self._newest)

    def _secret(self) -> str | None:
        match parse(self._template, fields=False):
            case [Secret() as whole]:
                return stored_as(names.for_key(whole.name, self._key))
        return None


def delete_saved(template: str, key: str) -> None:
    """Deletes this machine's file with a key's newest refresh token, if there is one."""

    def from_environment(name: str) -> str:
        return os.environ[names.for_key(name, key)].strip()

    if "{key}" in template:
        with suppress(KeyError, InputError):  # The key has no such variable.
            TokenFile(fill(template, key, from_environment)).delete()


class TokenFile:
    """The newest token that descends from a configured one.

    The file is named by a hash of the configured token. So it outlasts every other edit of the
    target, and is ignored once the user configures a new token.
    """

    def __init__(self, configured: str) -> None:
        self._name = hashlib.sha256(configured.encode(errors="surrogateescape")).hexdigest()[:32]

    @contextmanager
    def locked(self) -> Iterator[str | None]:
        """Yields the saved token, if any. No other process can spend it until the block ends."""
        saved = None
        with ExitStack() as held:
            # In a read-only folder the configured token still works, and `save` tells of the rest.
            with suppress(OSError, ConfigError):
                path = self._path()
                lock = held.enter_context(open(f"{path}.lock", "a", opener=_open_private))
                fcntl.flock(lock, fcntl.LOCK_EX)
                held.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # A forked child would keep it.
                saved = path.read_text()
            yield saved

    def save(self, token: str) -> None:
        """Replaces the file atomically, so that a crash leaves the old token or the new."""
        try:
            path = self._path()
            with open(draft := path.with_suffix(".new"), "w", opener=_open_private) as file:
                file.write(token)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        except OSError as error:
            raise CredentialError(f"cannot write its file: {error.strerror}") from None
        except ConfigError as error:
            raise CredentialError(str(error)) from None

    def delete(self) -> None:
        with suppress(OSError, ConfigError), self.locked():
            self._path().unlink(missing_ok=True)

    def _path(self) -> Path:
        folder = state_path(Path(os.environ.get("PACELINE_FOLDER", ".")), "refresh-tokens")
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder / self._name


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
