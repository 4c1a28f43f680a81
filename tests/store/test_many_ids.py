from paceline.jobs.records import JobFilter
from paceline.operations import jobs
from paceline.store.jobs import control


def test_a_long_list_of_ids_is_taken_in_parts_and_keeps_its_order(store, monkeypatch):
    monkeypatch.setattr(control, "BATCH", 2)
    store.submit(*"abcde", order_key="one")
    assert jobs.cancel(store.backend, JobFilter(ids=(*"edcbaa", *"xyz"))) == 5
    store.submit(*"xyz")
    assert store.order() == []
    assert jobs.replay(store.backend, JobFilter(ids=tuple("edcba"))) == 5
    assert store.order() == list("abcde")
