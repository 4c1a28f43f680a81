"""A target's ids are shared by its keys, and one tenant's job is never taken for another's."""

import pytest
from msgspec import Raw

from paceline.base.errors import InputError
from paceline.jobs.records import JobFilter
from paceline.jobs.submission import MAX_NAME_LENGTH, Submission, prepare
from paceline.operations import jobs
from paceline.store.jobs.insert import record_unattended


def test_the_same_id_and_payload_under_another_key_is_refused(store):
    store.submit("sold-out", key="a")
    store.submit("sold-out", key="a")
    with pytest.raises(InputError, match="another payload or key"):
        store.submit("sold-out", key="b")
    assert store.counts.waiting == 1


@pytest.mark.parametrize("job_id", ["sold-out", "x" * MAX_NAME_LENGTH], ids=["short", "longest"])
def test_where_nobody_can_be_told_each_becomes_one_dead_letter(store, job_id):
    target = store.config.targets["api"]
    batch = [prepare(Submission("api", Raw(b"1"), job_id, key), target) for key in "abc"]
    for _ in range(2):
        store.db.write(record_unattended, batch)
        assert (store.counts.waiting, store.counts.dead) == (1, 2)
    assert jobs.replay(store.backend, JobFilter(), all=True) == 0
