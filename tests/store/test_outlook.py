"""What `status` says of when a lane will call, and be done."""

import pytest

from paceline.operations import lanes
from paceline.store.schema.jobs import queues


def only_lane(store):
    [lane] = lanes.get_status(store.backend).lanes
    return lane


def test_a_finish_is_forecast_only_where_it_can_be_known(store):
    store.configure('retry_gap = "30s"')
    store.submit("works")
    store.drain()
    store.submit("fails")
    store.answer(*store.claim(), 500)
    backing_off = only_lane(store)
    assert backing_off.summary.endswith("; next try in 30 s")
    assert backing_off.remaining_s is None

    store.drain()
    store.submit("soon", run_at=store.now + 60)
    store.submit("late", run_at=store.now + 3600)
    delayed = only_lane(store)
    assert (delayed.next_call_s, delayed.remaining_s) == pytest.approx((60, 3600))

    store.db.write(lambda tx: tx.execute(queues.update().values(private=True, run="gone")))
    interrupted = only_lane(store)
    assert (interrupted.next_call_s, interrupted.remaining_s) == (None, None)
