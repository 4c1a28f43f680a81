"""The tables. Times are epoch seconds on the store's clock. A change needs a migration."""

from paceline.store.schema import (
    arrivals,
    budgets,
    causes,
    fetches,
    jobs,
    keys,
    releases,
    runs,
    schedules,
    submitting,
    tokens,
    workers,
)
from paceline.store.schema.base import metadata, schema_version

__all__ = [
    "arrivals",
    "budgets",
    "causes",
    "fetches",
    "jobs",
    "keys",
    "metadata",
    "releases",
    "runs",
    "schedules",
    "schema_version",
    "submitting",
    "tokens",
    "workers",
]
