"""Reads what a person typed into a form."""

from flask import request

from paceline.jobs import payloads


def payload() -> bytes:
    """Checked to be JSON. A blank one is an empty object."""
    text = (request.form.get("payload", "").strip() or "{}").encode()
    payloads.decode_written(text)
    return text
