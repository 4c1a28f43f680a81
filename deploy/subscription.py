"""Prints how the subscription on standard input differs from the flags that the deploy gives it."""

import json
import sys
from collections.abc import Iterator, Sequence
from typing import Any, Final

_FIELDS: Final = {
    "--ack-deadline": "ackDeadlineSeconds",
    "--message-retention-duration": "messageRetentionDuration",
    "--push-endpoint": "pushConfig.pushEndpoint",
    "--push-auth-service-account": "pushConfig.oidcToken.serviceAccountEmail",
    "--min-retry-delay": "retryPolicy.minimumBackoff",
    "--max-retry-delay": "retryPolicy.maximumBackoff",
    "--dead-letter-topic": "deadLetterPolicy.deadLetterTopic",
    "--max-delivery-attempts": "deadLetterPolicy.maxDeliveryAttempts",
}
_UNIT_S: Final = {"m": 60, "d": 86_400}


def differences(subscription: dict[str, Any], flags: Sequence[str]) -> Iterator[str]:
    if ttl := _field(subscription, "expirationPolicy.ttl"):
        yield f"an expiry after {ttl}"
    for flag, _, wanted in (flag.partition("=") for flag in flags):
        found = _field(subscription, _FIELDS[flag])
        if flag == "--dead-letter-topic":
            found = found.rpartition("/")[2]
        elif flag == "--message-retention-duration":
            wanted = f"{int(wanted[:-1]) * _UNIT_S[wanted[-1]]}s"
        if found != wanted:
            yield f"{_FIELDS[flag]} {found or 'unset'} instead of {wanted}"


def _field(found: Any, path: str) -> str:
    for name in path.split("."):
        found = (found or {}).get(name)
    return str(found or "")


if __name__ == "__main__":
    print(", ".join(differences(json.load(sys.stdin), sys.argv[1:])))
