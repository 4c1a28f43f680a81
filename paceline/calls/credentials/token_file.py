"""Keeps the successor of a single-use refresh token in the project's state folder."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from paceline.base.errors import ConfigError
from paceline.base.state_folder import state_path
from paceline.calls.credentials.renewal import CredentialError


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
        """A crash leaves the old token or the new, and never half of one."""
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

    def _path(self) -> Path:
        folder = state_path(Path(os.environ.get("PACELINE_FOLDER", ".")), "refresh-tokens")
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder / self._name


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
