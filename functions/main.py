"""The function's entry point: Pub/Sub pushes each job and each wake-up here."""

import base64

import functions_framework
from flask import Request, abort

from paceline.base import logs
from paceline.broker.messages import Message
from paceline.calls.credentials import turns
from paceline.config.settings import Settings
from paceline.pipeline.function import Function
from paceline.pipeline.services import Services
from paceline.store.turns import StoreTurns

logs.configure()
function = Function(Services(Settings.from_env()))
turns.share_through(StoreTurns(function.services.db))


# As a `cloud_event` function it would never see a message with no data: the framework answers 400.
@functions_framework.http
def deliver(request: Request) -> tuple[str, int]:
    """Returning acknowledges the message. Raising has Pub/Sub send it again."""
    try:
        pushed = request.get_json()["message"]
        message = Message(
            data=base64.b64decode(pushed.get("data") or ""),
            attributes=pushed.get("attributes") or {},
            id=pushed["messageId"],
            publish_time=pushed.get("publishTime") or "",
        )
    except (AttributeError, LookupError, TypeError, ValueError):
        abort(400, "expected a Pub/Sub push request")
    function.handle(message)
    return "", 204
