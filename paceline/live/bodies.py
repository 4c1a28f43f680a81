"""Learns what a reply's body says without holding up a stream."""

import re
from collections import deque
from collections.abc import Callable, Mapping
from typing import Final

from msgspec.structs import replace

from paceline.live.call import LiveCall
from paceline.replies.body import decode_json, dig
from paceline.replies.usage import read_tokens_used

MOST_PREREAD: Final = 64 * 1024
_KEPT_BYTES: Final = 1024 * 1024
"""Of each end of a body. Errors come first, and a stream's usage last."""
_EVENT: Final = re.compile(rb"(?:data:)? ?(\{.*)")
_USAGE: Final = re.compile(rb'"usage(?:Metadata)?"\s*:\s*\{')


def is_read_first(status: int, headers: Mapping[str, str]) -> bool:
    """Whether to read the body before the caller gets it, since it may tell of a throttle.

    That is an error, or JSON of a small, stated length. Anything else may be a stream.
    """
    length = headers.get("Content-Length", "")
    small = length.isdecimal() and len(length) < 10 and int(length) <= MOST_PREREAD
    return status >= 400 or (small and "json" in headers.get("Content-Type", "json"))


class Tap:
    """Keeps both ends of a body as it passes to the caller, and ends the call when it is over."""

    def __init__(self, call: LiveCall, decode: Callable[[bytes], bytes] = bytes) -> None:
        """`decode` undoes the body's compression."""
        self._call, self._decode = call, decode
        self._head = bytearray()
        self._tail: deque[bytes] = deque()
        self._tail_bytes = 0

    def add(self, chunk: bytes) -> None:
        if not self._call.is_open:
            return
        if len(self._head) < _KEPT_BYTES:
            self._head += chunk
            return
        self._tail.append(chunk)
        self._tail_bytes += len(chunk)
        while self._tail_bytes - len(self._tail[0]) >= _KEPT_BYTES:
            self._tail_bytes -= len(self._tail.popleft())

    def end(self, last: bytes = b"") -> None:
        if not self._call.is_open:
            return
        body = self._decode(b"".join((self._head, *self._tail, last)))
        reply = self._call.read(body)
        if (tokens := _streamed_tokens(body)) is not None:
            reply = replace(reply, tokens_used=tokens)
        self._call.end(reply)


def _streamed_tokens(body: bytes) -> float | None:
    """The tokens that a stream's events report. Later counts replace earlier ones of their name.

    Anthropic gives the input in its first event, and OpenAI puts it all in the last.
    """
    usage: dict[str, object] = {}
    if _USAGE.search(body):
        for line in body.splitlines():
            if _USAGE.search(line) and (match := _EVENT.match(line)):
                event = decode_json(match[1])
                for part in (event, dig(event, "message"), dig(event, "response")):
                    found = dig(part, "usage") or dig(part, "usageMetadata")
                    if isinstance(found, dict):
                        usage |= {name: n for name, n in found.items() if n is not None}
    return read_tokens_used({"usage": usage}) if usage else None
