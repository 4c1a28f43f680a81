"""Pub/Sub's limits and defaults, so that what passes here is not refused on GCP."""

import re
from urllib.parse import urlsplit

from grpc import StatusCode

from paceline.emulator.wire import Proto, StatusError, seconds

MAX_MESSAGES = 1_000
MAX_PUBLISH_BYTES = 10_000_000
MAX_ACK_BYTES = 512 * 1024

_DAY_S = 86_400
_NAME = re.compile(r"projects/[^/]+/(\w+)/(?!goog)[A-Za-z][\w.~+%-]{2,254}", re.ASCII)


def check_name(name: str, collection: str) -> None:
    match = _NAME.fullmatch(name)
    if not match or match[1] != collection:
        raise _invalid(
            f"a name needs the form projects/PROJECT/{collection}/ID, where ID has 3 to 255 "
            f"characters and starts with a letter but not with 'goog'; it is {name!r}"
        )


def check_publish(request: Proto) -> None:
    _check_range("the number of messages", len(request.messages), 1, MAX_MESSAGES)
    _check_range("the request's size in bytes", request.ByteSize(), 0, MAX_PUBLISH_BYTES)
    for message in request.messages:
        attributes = message.attributes
        if not attributes and not message.data:
            raise _invalid("a message needs data or an attribute; it has neither")
        _check_range("the number of attributes", len(attributes), 0, 100)
        for key in attributes:
            _check_range("an attribute key's size in bytes", len(key.encode()), 1, 256)
            _check_range(f"the size in bytes of {key!r}", len(attributes[key].encode()), 0, 1024)


def check_pull(request: Proto) -> None:
    if request.max_messages < 1:
        raise _invalid(f"max_messages needs to be 1 or more; it is {request.max_messages}")


def check_acknowledge(request: Proto) -> None:
    if not request.ack_ids:
        raise _invalid("ack_ids needs at least one id; it is empty")
    _check_range("the request's size in bytes", request.ByteSize(), 0, MAX_ACK_BYTES)


def check_modify_ack_deadline(request: Proto) -> None:
    check_acknowledge(request)
    _check_range("ack_deadline_seconds", request.ack_deadline_seconds, 0, 600)


def check_push_config(config: Proto) -> None:
    if config.HasField("no_wrapper"):
        raise _unsupported("no_wrapper")
    if config.push_endpoint and not _is_http_url(config.push_endpoint):
        raise _invalid(f"push_endpoint needs to be an HTTP(S) URL; it is {config.push_endpoint!r}")


def fill_subscription_defaults(config: Proto) -> None:
    config.ack_deadline_seconds = config.ack_deadline_seconds or 10
    if not config.HasField("message_retention_duration"):
        config.message_retention_duration.seconds = 7 * _DAY_S
    if config.HasField("retry_policy"):
        if not config.retry_policy.HasField("minimum_backoff"):
            config.retry_policy.minimum_backoff.seconds = 10
        if not config.retry_policy.HasField("maximum_backoff"):
            config.retry_policy.maximum_backoff.seconds = 600
    if config.dead_letter_policy.dead_letter_topic:
        policy = config.dead_letter_policy
        policy.max_delivery_attempts = policy.max_delivery_attempts or 5


def check_subscription(config: Proto) -> None:
    check_name(config.name, "subscriptions")
    check_push_config(config.push_config)
    for feature in ("filter", "enable_message_ordering", "enable_exactly_once_delivery"):
        if getattr(config, feature):
            raise _unsupported(feature)
    _check_range("ack_deadline_seconds", config.ack_deadline_seconds, 10, 600)
    retention_s = seconds(config.message_retention_duration)
    _check_range("message_retention_duration in seconds", retention_s, 600, 31 * _DAY_S)
    longest_s = seconds(config.retry_policy.maximum_backoff)
    shortest_s = seconds(config.retry_policy.minimum_backoff)
    _check_range("maximum_backoff in seconds", longest_s, 0, 600)
    _check_range("minimum_backoff in seconds", shortest_s, 0, longest_s)
    if config.dead_letter_policy.dead_letter_topic:
        attempts = config.dead_letter_policy.max_delivery_attempts
        _check_range("max_delivery_attempts", attempts, 5, 100)


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        well_formed = parts.scheme in ("http", "https") and parts.port != 0
    except ValueError:
        return False
    return well_formed and bool(parts.hostname) and re.fullmatch(r"[!-~]+", url) is not None


def _check_range(what: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise _invalid(f"{what} needs to be from {low} to {high}; it is {value}")


def _invalid(reason: str) -> StatusError:
    return StatusError(StatusCode.INVALID_ARGUMENT, reason)


def _unsupported(feature: str) -> StatusError:
    return StatusError(StatusCode.UNIMPLEMENTED, f"the emulator does not support {feature}")
