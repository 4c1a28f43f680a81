"""An OAuth2 refresh token, which the provider may replace each time that it is used."""

import time
from typing import Final

from paceline.calls.credentials import names, secret_manager
from paceline.calls.credentials.auth import fill
from paceline.calls.credentials.renewal import CredentialError, SourceDown
from paceline.calls.secrets import Wallet, stored_as
from paceline.calls.templates import Secret, parse
from paceline.logs import EventLog

_SAVE_PAUSES_S: Final = (0.2, 1.0)
_NOWHERE_TO_SAVE: Final = "a single-use token outlasts a restart only as ${secret:NAME}"

log = EventLog(__name__)


class RefreshToken:
    """One from Secret Manager has its successors saved there, for other processes to find."""

    def __init__(self, template: str, key: str) -> None:
        self._template = template
        self._key = key
        self._configured = self._newest = ""
        self._stored: secret_manager.Version | None = None

    def current(self, wallet: Wallet) -> str:
        if secret := self._secret():
            # Another process may have spent a cached one, and some providers punish a reuse.
            self._stored = secret_manager.read(secret)
            configured = self._stored.value
        else:
            configured = fill(self._template, self._key, wallet.resolve)
        if configured != self._configured:
            self._configured = self._newest = configured
        wallet.values += (configured, self._newest)
        return self._newest

    def replace(self, successor: str) -> None:
        """If it cannot be saved, this process at least carries on."""
        if successor == self._newest:
            return
        self._newest = successor
        try:
            self._save()
        except CredentialError as error:
            log.warning("credentials.refresh_token_not_saved", key=self._key, error=str(error))

    def remedy(self) -> str:
        """For a token that the provider refuses."""
        if secret := self._secret():
            return f"add a new refresh token to the secret {secret}"
        return f"set a new refresh token; {_NOWHERE_TO_SAVE}"

    def _save(self) -> None:
        if not (self._stored and (secret := self._secret())):
            raise CredentialError(_NOWHERE_TO_SAVE)
        for pause_s in _SAVE_PAUSES_S:  # Losing it takes a person to sign in again.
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
