"""This process's cached credentials, by the key that they belong to, so that they can be erased."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from paceline.calls.credentials.renewal import CredentialCache

T = TypeVar("T")

_caches: dict[str, dict[Hashable, CredentialCache[Any]]] = {}


def cached(
    key: str, source: Hashable, make: Callable[[], CredentialCache[T]]
) -> CredentialCache[T]:
    """The key's cache for a source. A blank key stands for credentials that all keys share.

    Threads share the caches, and `setdefault` settles a race to add one.
    """
    own = _caches.setdefault(key, {})
    return own.get(source) or own.setdefault(source, make())


def any_held() -> bool:
    return len(_caches) > ("" in _caches)


def forget(is_erased: Callable[[str], bool]) -> None:
    for key in list(_caches):
        if key and is_erased(key):
            _caches.pop(key, None)
