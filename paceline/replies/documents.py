"""Reads a whole reply as JSON, with the flaws that common servers leave in it."""

import json
import re
from decimal import Decimal
from email.message import Message
from typing import Any, Final

from paceline.replies.paths import exact_json

_ESCAPE: Final = re.compile(
    r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(?P<lone>\\ud[89a-f][0-9a-f]{2})",
    re.IGNORECASE,
)
"""An escaped backslash, a surrogate pair, or a surrogate that lacks its other half."""
_decode = json.JSONDecoder(parse_float=Decimal, parse_constant=lambda _: None, strict=False).decode


def read_document(body: bytes, content_type: str) -> Any:
    """The body's value, or None if it is not JSON.

    A body that is not standard JSON is read in the charset that `content_type` declares. NaN and
    Infinity become null, and a lone surrogate becomes U+FFFD, since standard JSON has neither.
    """
    if (document := exact_json(body)) is not None:
        return document
    header = Message()
    header["Content-Type"] = content_type
    try:
        # Encoding it again refuses the surrogates that a few codecs let through.
        text = body.decode(header.get_content_charset("utf-8")).encode().decode("utf-8-sig")
        return _decode(_ESCAPE.sub(lambda found: "\ufffd" if found["lone"] else found[0], text))
    except (ValueError, LookupError, ArithmeticError, RecursionError):
        return None
