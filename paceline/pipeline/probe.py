"""A probe: a message that takes every step that a waiting job takes, and calls no API.

The function gets it from the jobs topic, the dispatcher from the task queue, and the function again
as a wake-up. Each notes it in the store, so a deploy can tell which step is broken. Without its
attributes it is an empty envelope, which any release ignores.

Only a dispatcher of the App Engine version that sent a probe passes it on. After an upgrade, the
previous version's runs for another minute, and would otherwise vouch for one that does not work.
"""

from collections.abc import Collection, Iterable
from typing import Final

from paceline.base.errors import Unavailable
from paceline.base.logs import EventLog
from paceline.broker import topology
from paceline.broker.messages import VERSION, VERSION_ATTRIBUTE, Message
from paceline.pipeline.services import Services
from paceline.store import probes

_ID: Final = "paceline-probe"
_TOPIC: Final = "paceline-probe-topic"
_SENDER: Final = "paceline-probe-sender"
_ROUTE: Final = (topology.JOBS, topology.TASK_QUEUE, topology.WAKE_UPS)

log = EventLog(__name__)


def send(services: Services, probe_id: str) -> None:
    _publish(services, probe_id, _ROUTE[0], services.settings.app_engine_version)


def _publish(services: Services, probe_id: str, topic: str, sender: str) -> None:
    attributes = {VERSION_ATTRIBUTE: VERSION, _ID: probe_id, _TOPIC: topic, _SENDER: sender}
    services.broker.publish(topic, Message(b"{}", attributes))


def pass_on(services: Services, received: Iterable[Message], topics: Collection[str]) -> None:
    """Notes each probe that was sent to one of `topics`, and sends it to the next topic.

    A failure is only logged: the sender repeats its probe, and a nack would slow real messages.
    """
    for message in received:
        probe_id, topic = message.attributes.get(_ID, ""), message.attributes.get(_TOPIC, "")
        if topic not in topics or not probe_id.isalnum():
            continue
        sender = message.attributes.get(_SENDER, "")
        if topic == topology.TASK_QUEUE and sender != services.settings.app_engine_version:
            continue
        try:
            services.db.write(probes.note, probe_id, topic)
            if topic != _ROUTE[-1]:
                _publish(services, probe_id, _ROUTE[_ROUTE.index(topic) + 1], sender)
        except Unavailable as error:
            log.warning("probe.stopped", topic=topic, error=str(error))


def awaited_from(services: Services, probe_id: str) -> str | None:
    """The first topic from which the probe has yet to arrive. None once it has been all the way."""
    arrived = services.db.read(probes.arrivals, probe_id)
    return next((topic for topic in _ROUTE if topic not in arrived), None)
