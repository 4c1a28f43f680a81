"""What `paceline fetch` was asked to do."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class FetchOptions:
    source: str
    output: Path
    headers: tuple[str, ...] = ()
    method: str | None = None
    data: str | None = None
    key: str | None = None
    limits: tuple[str, ...] = ()
    quota: str | None = None
    concurrency: int | None = None
    success_statuses: tuple[int, ...] = ()
    again: bool = False
    full: bool = False

    records: str | None = None
    next: str | None = None
    cursor: str | None = None
    page: str | None = None
    offset: str | None = None
    has_more: str | None = None
    total: str | None = None
    max_pages: int | None = None
    since: str | None = None
    each: str | None = None
    copies: tuple[str, ...] = ()
