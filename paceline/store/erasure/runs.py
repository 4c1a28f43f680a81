"""Takes erased jobs out of their runs. The other rows keep their positions, for a `send` that is
still going."""

from collections.abc import Collection

from sqlalchemy import delete, select

from paceline.store.erasure.tables import ByRun, delete_rows
from paceline.store.runs.ownership import attended_runs, change
from paceline.store.runs.pruning import delete_run
from paceline.store.schema.jobs import jobs, queues
from paceline.store.schema.runs import run_rows, runs
from paceline.store.transaction import Transaction


def affected(tx: Transaction, lanes: Collection[str]) -> list[str]:
    """The runs that may have rows in these lanes. A run lists an earlier run's jobs too."""
    targets = select(queues.c.target).where(queues.c.lane.in_(lanes), queues.c.run != "")
    query = select(runs.c.id).where(runs.c.target.in_(targets), ~runs.c.deleted)
    return list(tx.execute(query).scalars())


def drop_rows(tx: Transaction, run_id: str) -> None:
    """Deletes the rows whose jobs are gone, and the run too if that leaves it none."""
    before = tx.execute(select(runs).where(runs.c.id == run_id).with_for_update()).one()
    has_job = select(jobs.c.seq).where(jobs.c.seq == run_rows.c.job).exists()
    if count := tx.execute(delete(run_rows).where(run_rows.c.run == run_id, ~has_job)).rowcount:
        # `carried` may now be too low, which only makes `tally` count the rows.
        carried = max(0, before.carried - count)
        run = change(tx, run_id, erased=before.erased + count, carried=carried)
        if before.erased + count < run.recorded:
            return
        # The file's name and the options may name the key.
        change(tx, run_id, source="", command="")
        delete_rows(tx, ByRun, [run_id])
        if run_id not in attended_runs(tx):
            delete_run(tx, run)
