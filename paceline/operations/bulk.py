"""Submits any number of payloads, in requests of a size that a service accepts."""

import secrets
from collections.abc import Iterable, Mapping
from typing import Any, Final

from msgspec import Raw
from msgspec.structs import replace

from paceline.base.chunking import BATCH, spans
from paceline.base.errors import InputError, Unavailable
from paceline.jobs import payloads
from paceline.jobs.submission import Submission
from paceline.operations import jobs
from paceline.operations.operation import Backend

_BATCH_BYTES: Final = 10_000_000


def submit_all(backend: Backend, like: Submission, values: Iterable[Any]) -> list[str]:
    """Submits a copy of `like` for each payload. All are checked before any is recorded."""
    if isinstance(values, Mapping | str | bytes):  # Each key or letter would become a job.
        raise InputError(f"expected a list of payloads, found one {type(values).__name__}")
    texts = [payloads.from_python(value) for value in values]
    # Ids in order fall on the same few pages of the store's index.
    prefix = secrets.token_hex(12)
    ids = [f"{prefix}{number:08x}" for number in range(len(texts))]
    parts = list(spans([len(text) for text in texts], BATCH, _BATCH_BYTES))

    def batch(span: range) -> list[Submission]:
        return [replace(like, id=ids[n], payload=Raw(texts[n])) for n in span]

    for span in parts[1:]:  # The first is checked as it is recorded.
        jobs.submit(backend, batch(span), check_only=True)
    for span in parts:
        try:
            jobs.submit(backend, batch(span))
        except Unavailable as error:
            raise Unavailable(
                f"{error}; of {len(texts):,} payloads, the first {span.start:,} were submitted, "
                f"and the next {len(span):,} may have been"
            ) from None
    return ids
