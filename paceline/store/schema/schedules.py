"""Schedules and their firings."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table, Text

from paceline.store.schema.base import metadata, partial_index, required

schedules = Table(
    "schedules",
    metadata,
    Column("name", Text, primary_key=True),
    required("owner", Text),
    required("definition", Text),
    required("target", Text),
    # What a process must have to fire it: the target, or the user's timing object.
    required("needs", Text),
    required("enabled", Boolean),
    Column("removed_at", Double),
    # From here on: the fields of firings.ScheduleState.
    required("paused", Boolean, "false"),
    Column("wake_at", Double),
    Column("next_at", Double),
    Column("last_due", Double),
    Column("wanted_at", Double),
    Column("succeeded_at", Double),
    Column("failed_at", Double),
    Column("outcome", Text),
    Column("cause", Text),
    required("firings", BigInteger, 0),
    Index("schedules_by_owner", "owner"),
    partial_index("schedules_to_wake", "wake_at", where="wake_at IS NOT NULL"),
)

# SQLite uses a partial index only when the query repeats its condition word for word.
WATCHED = "watched"
WAITING = "state = 'waiting'"

# The fields of firings.Firing.
firings = Table(
    "firings",
    metadata,
    Column("schedule", Text, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    required("due", Double),
    required("reason", Text),
    required("state", Text),
    Column("cause", Text),
    required("instants", BigInteger),
    Column("started_at", Double),
    Column("finished_at", Double),
    required("passed", Integer),
    Column("waits_for", Text),
    Column("job_id", Text),
    Column("target", Text),
    Column("seen_end", Double),
    required("retries", Integer),
    Column("retry_at", Double),
    required("watched", Boolean),
    partial_index("firings_watched", "schedule", where=WATCHED),
    partial_index("firings_waiting", "schedule", where=WAITING),
    partial_index("firings_by_dependency", "waits_for", where="waits_for IS NOT NULL"),
)

# One row: which version of paceline.toml the schedules follow. Its lock guards both tables above.
schedule_file = Table(
    "schedule_file",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    required("digest", Text, "''"),
    required("loaded_at", Double, 0),
    required("seen_at", Double, 0),
)
