"""The indexes for grouping and listing jobs by cause. A job that never fails is in none."""

from paceline.store.schema.base import partial_index
from paceline.store.schema.jobs import jobs

HAS_CAUSE = "cause IS NOT NULL"
# `|| ''` keeps a query that repeats these from using the indexes by state, which cover less.
DEAD_AND_READ = "state || '' = 'dead' AND message_call = calls"
DEAD_AND_UNREAD = "state || '' = 'dead' AND message_call <> calls"

partial_index("jobs_by_cause", *jobs.c["state", "cause", "seq", "queue_id"], where=HAS_CAUSE)
partial_index(
    "jobs_by_message",
    *jobs.c["target", "cause", "message", "seq", "queue_id", "finished_at", "created_at"],
    # SQLite reads an index alone only if it has the columns of its own condition.
    *jobs.c["state", "message_call", "calls"],
    where=DEAD_AND_READ,
)
partial_index("jobs_without_message", jobs.c.seq, where=DEAD_AND_UNREAD)
