"""A key that is paused stays paused in every quota, until it is resumed by name."""

import pytest

from paceline.base.errors import NotFound
from paceline.operations import keys, lanes

LATER = '[targets.later]\nurl = "http://127.0.0.1/"'


def test_a_key_is_paused_in_a_quota_that_is_deployed_later(store):
    lanes.pause_key(store.backend, "acme")
    store.configure(more=LATER)
    store.submit("paused", target="later", key="acme")
    store.submit("other", target="later", key="other")
    assert (store.order("later/acme"), store.order("later/other")) == ([], ["other"])
    assert lanes.resume_key(store.backend, "acme").lanes == ["api/acme", "later/acme"]
    assert store.order("later/acme") == ["paused"]


def test_resuming_a_quota_leaves_a_paused_key_paused(store):
    store.submit("paused", key="acme")
    store.submit("other", key="other")
    lanes.pause_key(store.backend, "acme")
    lanes.pause(store.backend, "api")
    assert lanes.resume(store.backend, "api").left_paused == ["api/acme"]
    assert (store.order("api/acme"), store.order("api/other")) == ([], ["other"])
    lanes.resume(store.backend, "api/acme")
    assert store.order("api/acme") == ["paused"]


@pytest.mark.parametrize("end", [lanes.resume_key, keys.erase_key])
def test_a_pause_that_has_ended_reaches_no_later_quota(store, end):
    lanes.pause_key(store.backend, "acme")
    end(store.backend, "acme")
    store.configure(more=LATER)
    store.submit("free", target="later", key="acme")
    assert store.order("later/acme") == ["free"]


def test_an_unknown_key_cannot_be_resumed(store):
    with pytest.raises(NotFound, match="was not paused"):
        lanes.resume_key(store.backend, "acme")
