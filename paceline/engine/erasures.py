"""Drops the credentials that this process holds for keys that have been erased."""

from paceline.calls import secrets
from paceline.calls.credentials import by_key
from paceline.store.jobs import erased
from paceline.store.transaction import Transaction


class ErasureWatch:
    """Each claim ends with a look, so no job that comes after an erasure gets an old credential.

    It reads nothing unless the process holds credentials of single keys.
    """

    def __init__(self) -> None:
        self._seen_to = 0.0

    def look(self, tx: Transaction) -> None:
        if not by_key.any_held():
            self._seen_to = tx.now
        elif news := erased.since(tx, self._seen_to):
            secrets.forget(lambda key: erased.hash_of(key) in news)
            self._seen_to = max(news.values())
