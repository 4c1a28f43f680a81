"""Keeps each upload's outline of its tasks. See `pipeline.task_outlines`."""

from sqlalchemy import delete, insert, select

from paceline.store.schema.releases import task_outlines
from paceline.store.transaction import Transaction


def put(tx: Transaction, upload: str, tasks: str | None) -> None:
    tx.execute(delete(task_outlines).where(task_outlines.c.upload == upload))
    if tasks is not None:
        tx.execute(insert(task_outlines).values(upload=upload, tasks=tasks))


def get(tx: Transaction, upload: str) -> str | None:
    query = select(task_outlines.c.tasks).where(task_outlines.c.upload == upload)
    return tx.execute(query).scalar()
