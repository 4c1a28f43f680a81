"""Rows that share statements are written as they would be one by one."""

import pytest
from sqlalchemy import select

from paceline.store.bulk import BulkInsert, BulkUpdate
from paceline.store.schema.jobs import heartbeats


@pytest.mark.parametrize("count", [1, 25, 137])
def test_each_row_gets_its_own_values(store, count):
    names = [f"row {n}" for n in range(count)]
    # Runs of equal values, longer and shorter than a statement, with one row left out.
    changed = {name: float(n // 60 if n < 120 else n) for n, name in enumerate(names) if n != 70}
    store.db.write(BulkInsert(heartbeats, ("name", "at")), [(name, -1.0) for name in names])
    store.db.write(BulkUpdate(heartbeats, ("at", "name")), [(v, k) for k, v in changed.items()])
    ours = select(heartbeats).where(heartbeats.c.name.startswith("row "))
    found = store.db.read(lambda tx: tx.execute(ours).all())
    assert dict(found) == dict.fromkeys(names, -1.0) | changed
