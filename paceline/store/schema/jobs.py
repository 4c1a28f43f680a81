"""Jobs and their lanes."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    func,
    text,
)

from paceline.store.schema.base import Serial, metadata, partial_index, required

lanes = Table(
    "lanes",
    metadata,
    # "quota", or "quota/key".
    Column("name", Text, primary_key=True),
    required("paused", Boolean, "false"),
    required("held", Boolean, "false"),
    # Set by an operator, in place of the configured limits.
    Column("limits", Text),
    # The policy last applied, so that status needs no configuration.
    Column("policy", Text),
    Column("pace", Text),
    Column("activity", Text),
    # What new keys inherit, once the lane with no key has been paused or limited on its own.
    # While `keys_paused` is null, they inherit `paused` and `limits`.
    Column("keys_paused", Boolean),
    Column("keys_limits", Text),
    # The lane's live calls, counted and waiting, and when one last asked for a permit.
    Column("live", Text),
    Column("live_at", Double),
    # From when it counts as failing, unless a call is accepted first. Status sorts by it.
    Column("failing_at", Double),
)

# What the lanes of a quota have spent together, where it has overall limits.
quotas = Table("quotas", metadata, Column("name", Text, primary_key=True), Column("ledger", Text))

# The quota that each target has, and when a process that agrees with it last said so.
target_quotas = Table(
    "target_quotas",
    metadata,
    Column("target", Text, primary_key=True),
    required("quota", Text),
    required("confirmed_at", Double),
    # Sequential scans are turned off, and the cost of one would skew the plan of a lane's filter.
    Index("targets_by_quota", "quota"),
)

# A call in flight. The jobs that it carries have its token.
permits = Table(
    "permits",
    metadata,
    Column("token", Text, primary_key=True),
    required("lane", Text),
    required("jobs", Integer),
    required("expires_at", Double),
    required("permit", Text),
    # Set where the call counts in the ramp that a host's keys share.
    Column("host", Text),
    Column("started_ms", BigInteger),
    Index("permits_by_lane", "lane"),
    partial_index("permits_by_host", "host", where="host IS NOT NULL"),
)

# A credential or a host that many keys use: its hold, and for a host, its ramp.
shared_holds = Table(
    "shared_holds",
    metadata,
    Column("name", Text, primary_key=True),
    required("state", Text),
    Column("ramp", Text),
)

# A lane's jobs of one target and run. Claims read only the queues that their runner may serve,
# and status adds up these counts instead of counting jobs.
queues = Table(
    "queues",
    metadata,
    Column("id", Serial, primary_key=True),
    required("lane", Text),
    required("target", Text),
    required("run", Text),
    # Reserved for the run's owner: nobody else may deliver it.
    required("private", Boolean, "false"),
    # When a runner should next be woken, and when the next delayed job is ready.
    Column("due_at", Double),
    Column("timer_at", Double),
    # A runner has just claimed from it, so new jobs wake nobody before this time.
    Column("gathers_until", Double),
    required("waiting", BigInteger, 0),
    required("running", BigInteger, 0),
    required("succeeded", BigInteger, 0),
    required("dead", BigInteger, 0),
    required("cancelled", BigInteger, 0),
    required("rejected_calls", BigInteger, 0),
    # Where its jobs came to this lane by `then`: a target whose limits are this lane's.
    Column("step", Text),
    # What it has learned about the size of its batches.
    Column("sizing", Text),
    # What its calls were billed, in tokens and dollars.
    required("spent_tokens", Double, 0),
    required("spent_money", Double, 0),
    # Its next job does not fit the run's budget, and no call in flight can change that.
    required("over_budget", Boolean, "false"),
    # The quotas that its target had before, with slashes between, and when it last left one.
    Column("former_quotas", Text),
    Column("moved_at", Double),
    Index("queues_by_lane", "lane", "target", "run"),
    # A queue may move to a lane that has one like it. Merging them would rewrite every job.
    partial_index("queues_once", "lane", "target", "run", where="moved_at IS NULL", unique=True),
    Index("queues_by_run", "run"),
    partial_index("queues_due", "due_at", where="due_at IS NOT NULL"),
)
PACED_AS = func.coalesce(queues.c.step, queues.c.target)

# SQLite uses a partial index only when the query repeats its condition word for word.
IN_ORDER_GROUP = "chain IS NOT NULL AND finished_at IS NULL"
# Means waiting. Naming `state` would make SQLite use that index, and read every waiting job.
HAS_DEADLINE = "deadline_at IS NOT NULL AND finished_at IS NULL AND lease_until IS NULL"
BOUND = "batch IS NOT NULL AND wake_at IS NOT NULL"
LEADS_LOOKUP = "lookup IS NOT NULL"
OWES_CALLBACK = "callback_due AND finished_at IS NOT NULL"
PRUNABLE = "origin <> 'file' AND state <> 'dead' AND finished_at IS NOT NULL"
UNPRUNED = f"{PRUNABLE} AND NOT pruned"
FORGETTABLE = "pruned AND origin = 'generated'"

jobs = Table(
    "jobs",
    metadata,
    Column("seq", Serial, primary_key=True),
    required("queue_id", BigInteger),
    required("id", Text),
    required("target", Text),
    # Counts the times that a file's row was sent anew, changed or with --again.
    required("revision", Integer, 0),
    required("digest", Text),
    required("origin", Text),
    required("priority", Integer, 0),
    required("cost", Double, 1),
    required("tokens", Double, 1),
    required("created_at", Double),
    Column("run_at", Double),
    # Shared by the jobs that run one at a time, its order group: a hash of lane and order key.
    Column("chain", Text, key="order_group"),
    Column("due", Text),
    required("pruned", Boolean, "false"),
    # From here on, apart from `permit` and `payload`: the fields of JobState.
    required("state", Text),
    required("idempotency_key", Text),
    required("place", Double, key="queued_at"),
    Column("wake_at", Double),
    required("behind", Boolean, "false", key="order_blocked"),
    Column("deadline_at", Double),
    Column("token", Text),
    Column("lease_until", Double),
    # Unused, except by the instances of schema version 1 that still run during an upgrade.
    Column("permit", Text),
    Column("runner", Text),
    required("attempts", Integer, 0),
    required("calls", Integer, 0),
    required("faults", Integer, 0),
    required("lapses", Integer, 0, key="expiries"),
    required("uncertain", Boolean, "false"),
    required("cancelling", Boolean, "false"),
    Column("status", Integer),
    Column("cause", Text),
    Column("detail", Text),
    Column("callback_due", Boolean),
    Column("finished_at", Double),
    Column("payload", LargeBinary),
    Column("strikes", Text),
    Column("blamed", Text),
    Column("step", Text),
    required("accepted", Boolean, "false"),
    Column("doubted_call", Integer),
    required("unanswered", Boolean, "false"),
    required("gives_way", Boolean, "false"),
    Column("batch", Text),
    # The W3C trace context that it was submitted in.
    Column("trace", Text),
    # A hash of the GET that it makes for all the equal jobs of its run.
    Column("lookup", Text),
    # The API's words in the reply to call number `message_call`. See jobs/causes.py.
    Column("message", Text),
    required("message_call", Integer, -1),
    # How many calls it had had when an operator last corrected its payload.
    Column("corrected_after", Integer),
    # Its `Original`, if it was refused or cancelled on arrival and has joined no line since.
    Column("original", Text),
    Index("jobs_by_id", "id", "target", "revision", unique=True),
    Index("jobs_by_state", "state", "seq"),
    Index("jobs_by_queue", "queue_id", "state", "seq"),
    partial_index(
        "jobs_waiting",
        *("queue_id", "wake_at", text("priority DESC"), "queued_at", "seq"),
        where="wake_at IS NOT NULL",
    ),
    partial_index("jobs_in_chain", "order_group", "order_blocked", "seq", where=IN_ORDER_GROUP),
    partial_index("jobs_bound", "batch", where=BOUND),
    partial_index("jobs_by_lookup", "lookup", where=LEADS_LOOKUP),
    partial_index("jobs_by_deadline", "deadline_at", where=HAS_DEADLINE),
    partial_index("jobs_owing_callback", "seq", where=OWES_CALLBACK),
    partial_index("jobs_to_prune", "finished_at", where=UNPRUNED),
    partial_index("jobs_to_forget", "finished_at", where=FORGETTABLE),
    sqlite_autoincrement=True,
)

# One row per call, whether or not it used an attempt. A job's reply is its last call's body.
calls = Table(
    "calls",
    metadata,
    Column("job", BigInteger, primary_key=True),
    Column("number", Integer, primary_key=True),
    required("sent_at", Double),
    required("answered_at", Double),
    required("outcome", Text),
    Column("status", Integer),
    Column("cause", Text),
    Column("runner", Text),
    required("truncated", Boolean, "false"),
    Column("body", LargeBinary),
    # A JSON object. Kept only for the jobs of runs.
    Column("headers", Text),
    # The later step that it was made for, whether it was a poll, and how many jobs it carried.
    Column("step", Text),
    Column("poll", Boolean),
    Column("batch_size", Integer),
)

# Messages that need a newer deployment than the one that pulled them.
parked = Table(
    "parked_messages",
    metadata,
    Column("id", Text, primary_key=True),
    required("needs", Text),
    required("reason", Text),
    required("parked_at", Double),
    required("attributes", Text),
    required("data", LargeBinary),
    Index("parked_by_need", "needs", "parked_at"),
)

heartbeats = Table(
    "heartbeats", metadata, Column("name", Text, primary_key=True), required("at", Double)
)
