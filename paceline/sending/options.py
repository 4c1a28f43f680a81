"""What `paceline send` was asked to do."""

from dataclasses import dataclass
from pathlib import Path

from paceline.files.options import Reading


@dataclass(frozen=True, kw_only=True)
class Options(Reading):
    file: Path
    to: str
    headers: tuple[str, ...] = ()
    method: str | None = None
    limits: tuple[str, ...] = ()
    replace_limits: bool = False
    quota: str | None = None
    concurrency: int | None = None
    blanks: str | None = None
    if_uncertain: str | None = None
    success_statuses: tuple[int, ...] = ()
    key_field: str | None = None
    id_field: str | None = None
    order_field: str | None = None
    priority: int | None = None
    first: int | None = None
    again: bool = False
    skip_invalid: bool = False
    duplicates: str | None = None

    results: Path | None = None
    picks: tuple[str, ...] = ()
    failed: Path | None = None
    budget: str | None = None
    dry_run: bool = False
    no_wait: bool = False
    only_new: bool = False
    keep_going: bool = False
    retry_failed: bool = False
    retry_uncertain: bool = False
    retry_out_of_order: bool = False
    replace: bool = False
    add: bool = False

    @property
    def is_url(self) -> bool:
        return "://" in self.to

    @property
    def retrying(self) -> bool:
        return self.retry_failed or self.retry_uncertain or self.retry_out_of_order

    @property
    def overrides_target(self) -> bool:
        """No service knows such a target, so `send` has to deliver the run itself."""
        settings = self.headers, self.method, self.limits, self.concurrency, self.if_uncertain
        return (
            self.is_url
            or any(settings)
            or bool(self.blanks or self.success_statuses or self.replace_limits)
        )
