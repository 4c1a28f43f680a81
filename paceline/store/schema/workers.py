"""Workers, the tasks that they register, alerts, and the replicas of a service."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, Table, Text

from paceline.store.schema.base import metadata, required

# One row. Whatever changes tasks, membership or alerts locks it first.
registry = Table(
    "registry",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    # Rises when the tasks change, so that a process can tell with one cheap read.
    required("version", BigInteger, 0),
)

# A task stays after its code has gone, since its group still owns its jobs and their history.
group_tasks = Table(
    "group_tasks",
    metadata,
    Column("name", Text, primary_key=True),
    # Null once its group is removed, which leaves the name to any other.
    Column("group_name", Text),
    required("settings", Text),
)

workers = Table(
    "workers",
    metadata,
    Column("group_name", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    required("state", Text),
    required("slots", Integer),
    required("tasks", Text),
    # A hash of the manifest, and since when the group has had a live worker with it.
    required("version", Text),
    required("version_since", Double),
    Column("manifest", Text),
    required("started_at", Double),
    required("seen_at", Double),
    Column("lost_at", Double),
    Index("workers_by_state", "state", "seen_at"),
)

# The open alerts. Past ones remain only as the jobs that delivered their notices.
alerts = Table(
    "alerts",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("subject", Text, primary_key=True),
    required("text", Text),
    Column("group_name", Text),
    Column("target", Text),
    required("since", Double),
)

dead_letter_marks = Table(
    "dead_letter_marks",
    metadata,
    Column("target", Text, primary_key=True),
    required("dead", BigInteger),
    required("grew_at", Double),
)

# The processes of `paceline serve`. Each keeps its own row fresh, and deletes it when it stops.
replicas = Table(
    "replicas",
    metadata,
    Column("name", Text, primary_key=True),
    required("state", Text),
    required("version", Text),
    required("in_flight", Integer),
    required("started_at", Double),
    required("seen_at", Double),
)
