"""The function's entry point: Pub/Sub pushes each message of the jobs topic here."""

import base64

import functions_framework
from cloudevents.http.event import CloudEvent

from paceline.base import logs
from paceline.broker.messages import Message
from paceline.config.settings import Settings
from paceline.pipeline.function import Function
from paceline.pipeline.services import Services

logs.configure()
function = Function(Services(Settings.from_env()))


@functions_framework.cloud_event
def deliver(event: CloudEvent) -> None:
    """Returning acknowledges the message. Raising has Pub/Sub send it again."""
    pushed = event.data["message"]
    function.handle(
        Message(
            data=base64.b64decode(pushed.get("data") or ""),
            attributes=pushed.get("attributes") or {},
            id=pushed.get("messageId") or event["id"],
            publish_time=pushed.get("publishTime") or "",
        )
    )
