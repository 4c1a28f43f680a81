"""The budgets of runs, and what their calls in flight have reserved."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Table, Text

from paceline.store.schema.base import metadata, required

# `state` is a jobs.spending.Budget. A row is locked after its run's lanes, and in order of runs.
budgets = Table("budgets", metadata, Column("run", Text, primary_key=True), required("state", Text))

# The most that a job's latest call may cost, until its reply says what it did.
reservations = Table(
    "reservations",
    metadata,
    Column("job", BigInteger, primary_key=True, autoincrement=False),
    required("run", Text),
    required("tokens", Double),
    required("money", Double),
    # The API took the work with a 202, and the last poll will say what it cost.
    required("polling", Boolean),
    Index("reservations_by_run", "run"),
)
