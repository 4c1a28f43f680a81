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


def checked_batches(
    backend: Backend, like: Submission, values: Iterable[Any]
) -> list[list[Submission]]:
    """Makes a copy of `like` for each payload, and checks all the batches but the first.

    The first is checked as it is submitted, so none is recorded unless all are sound.
    """
    if isinstance(values, Mapping | str | bytes):  # Each key or letter would become a job.
        raise InputError(f"expected a list of payloads, found one {type(values).__name__}")
    texts = [payloads.from_python(value) for value in values]
    # Ids in order fall on the same few pages of the store's index.
    prefix = secrets.token_hex(12)
    batches = [
        [replace(like, id=f"{prefix}{n:08x}", payload=Raw(texts[n])) for n in span]
        for span in spans([len(text) for text in texts], BATCH, _BATCH_BYTES)
    ]
    for batch in batches[1:]:
        jobs.submit(backend, batch, check_only=True)
    return batches


def submit_all(backend: Backend, batches: list[list[Submission]]) -> None:
    submitted = 0
    for batch in batches:
        try:
            jobs.submit(backend, batch)
        except Unavailable as error:
            raise Unavailable(
                f"{error}; of {sum(map(len, batches)):,} payloads, the first {submitted:,} were "
                f"submitted, and the next {len(batch):,} may have been"
            ) from None
        submitted += len(batch)
