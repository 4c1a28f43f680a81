"""The part of Pub/Sub's protobuf schema that the emulator reads and writes.

Importing the client library's own types costs a quarter of a second, four times the rest of
start-up. A test holds this table to them. Fields left out survive as unknown fields.
"""

import time
from typing import Any, TypeAlias

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Classes made at run time have no static type.
Proto: TypeAlias = Any

# message -> field -> (number, type)
SCHEMA: dict[str, dict[str, tuple[int, str]]] = {
    "Empty": {},
    "Duration": {"seconds": (1, "int64"), "nanos": (2, "int32")},
    "Timestamp": {"seconds": (1, "int64"), "nanos": (2, "int32")},
    "Topic": {"name": (1, "string")},
    "GetTopicRequest": {"topic": (1, "string")},
    "DeleteTopicRequest": {"topic": (1, "string")},
    "PubsubMessage": {
        "data": (1, "bytes"),
        "attributes": (2, "map"),
        "message_id": (3, "string"),
        "publish_time": (4, "Timestamp"),
    },
    "PublishRequest": {"topic": (1, "string"), "messages": (2, "repeated PubsubMessage")},
    "PublishResponse": {"message_ids": (1, "repeated string")},
    "PushConfig": {"push_endpoint": (1, "string"), "no_wrapper": (5, "Empty")},
    "RetryPolicy": {"minimum_backoff": (1, "Duration"), "maximum_backoff": (2, "Duration")},
    "DeadLetterPolicy": {"dead_letter_topic": (1, "string"), "max_delivery_attempts": (2, "int32")},
    "Subscription": {
        "name": (1, "string"),
        "topic": (2, "string"),
        "push_config": (4, "PushConfig"),
        "ack_deadline_seconds": (5, "int32"),
        "message_retention_duration": (8, "Duration"),
        "enable_message_ordering": (10, "bool"),
        "filter": (12, "string"),
        "dead_letter_policy": (13, "DeadLetterPolicy"),
        "retry_policy": (14, "RetryPolicy"),
        "enable_exactly_once_delivery": (16, "bool"),
    },
    "GetSubscriptionRequest": {"subscription": (1, "string")},
    "DeleteSubscriptionRequest": {"subscription": (1, "string")},
    "ModifyPushConfigRequest": {"subscription": (1, "string"), "push_config": (2, "PushConfig")},
    "PullRequest": {
        "subscription": (1, "string"),
        "return_immediately": (2, "bool"),
        "max_messages": (3, "int32"),
    },
    "ReceivedMessage": {
        "ack_id": (1, "string"),
        "message": (2, "PubsubMessage"),
        "delivery_attempt": (3, "int32"),
    },
    "PullResponse": {"received_messages": (1, "repeated ReceivedMessage")},
    "AcknowledgeRequest": {"subscription": (1, "string"), "ack_ids": (2, "repeated string")},
    "ModifyAckDeadlineRequest": {
        "subscription": (1, "string"),
        "ack_deadline_seconds": (3, "int32"),
        "ack_ids": (4, "repeated string"),
    },
}

_Field = descriptor_pb2.FieldDescriptorProto


def _add_field(message: descriptor_pb2.DescriptorProto, name: str, number: int, kind: str) -> None:
    field = message.field.add(name=name, number=number)
    if kind == "map":
        entry = message.nested_type.add(name=f"{name.title()}Entry")
        entry.options.map_entry = True
        _add_field(entry, "key", 1, "string")
        _add_field(entry, "value", 2, "string")
        kind = f"repeated {entry.name}"
    repeated, _, kind = kind.rpartition(" ")
    field.label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
    if kind.islower():
        field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    else:
        field.type, field.type_name = _Field.TYPE_MESSAGE, kind


def _build_types() -> dict[str, Proto]:
    file = descriptor_pb2.FileDescriptorProto(name="pubsub.proto", syntax="proto3")
    for name, fields in SCHEMA.items():
        message = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            _add_field(message, field, number, kind)
    # A private pool, so that the client library can be loaded in the same process.
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in SCHEMA
    }


TYPES = _build_types()
Empty = TYPES["Empty"]
PublishResponse = TYPES["PublishResponse"]
PubsubMessage = TYPES["PubsubMessage"]
PullResponse = TYPES["PullResponse"]
Subscription = TYPES["Subscription"]
Topic = TYPES["Topic"]


def seconds(value: Proto) -> float:
    """A Duration's length, or a Timestamp's distance from the epoch."""
    return float(value.seconds + value.nanos / 1e9)


def rfc3339(timestamp: Proto) -> str:
    whole = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(timestamp.seconds))
    return f"{whole}.{timestamp.nanos // 1_000_000:03}Z"


class StatusError(Exception):
    """Refuses a call, from any part of the emulator. Reaches the caller as a gRPC status."""

    def __init__(self, code: grpc.StatusCode, reason: str) -> None:
        super().__init__(reason)
        self.code = code
