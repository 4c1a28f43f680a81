"""Replace keys on bare messages, which Pub/Sub delivers in any order."""

from paceline.broker.messages import Message
from tests.support.store import ingest


def published(number, second):
    time = f"2027-01-01T00:00:0{second}Z"
    return Message(str(number).encode(), {"replace_key": "sku"}, str(number), time)


def test_the_message_published_last_wins_however_it_travels(store):
    republished = published(99, 1).stamped()
    late = Message(republished.data, republished.attributes, "500", "2027-01-01T00:00:09Z")
    ingest(store, published(10, 2), published(9, 2))
    ingest(store, late, published(8, 2))
    assert store.order() == ["10"]
