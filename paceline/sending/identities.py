"""Works out what identifies each row of a file, so that a later send can recognise it.

Rows are remembered by hashes, which are smaller than their ids.
"""

from collections.abc import Callable, Sequence
from typing import Any, Final

from msgspec.structs import replace

from paceline.base.errors import InputError
from paceline.calls.conversions import refuse_shortened
from paceline.calls.templates import OMIT, Field
from paceline.jobs import payloads
from paceline.jobs.rows import Marks
from paceline.jobs.submission import NewJob

_NO_MARKS: Final = Marks()


def read_id(field: Field, record: Any) -> str:
    """The value of `--id`. Raises InputError if it could not identify the record."""
    refuse_shortened(field.name, payloads.text_field(record, field.name))
    if not (text := field.name_in(record)).strip():
        raise InputError(f"the field {field.name!r} is blank")
    return text


class RepeatedIds:
    """Finds the rows that share the field of `--id`."""

    def __init__(self, id_field: Field | None) -> None:
        self._id_field = id_field
        self._first_places: dict[int, int] = {}
        self._last_indexes: dict[int, int] = {}

    def earlier_place(self, record: Any, place: int) -> int | None:
        """Where the first row with this one's id is, or None if this is the first."""
        if (mark := self._mark(record)) is None:
            return None
        if (first := self._first_places.get(mark)) is None:
            self._first_places[mark] = place
        return first

    def look_ahead(self, record: Any, index: int) -> None:
        """Is given every row before `has_later` is asked. Rows can share a line, not an index."""
        if (mark := self._mark(record)) is not None:
            self._last_indexes[mark] = index

    def has_later(self, record: Any, index: int) -> bool:
        return (mark := self._mark(record)) is not None and self._last_indexes[mark] != index

    def clear(self) -> None:
        self._first_places.clear()
        self._last_indexes.clear()

    def _mark(self, record: Any) -> int | None:
        """None if it has no usable id."""
        if not (field := self._id_field):
            return None
        try:
            return int(payloads.short_hash(read_id(field, record).encode()), 16)
        except InputError:
            return None


class Identities:
    """Is given a file's rows in order, since equal rows are told apart by their occurrence."""

    def __init__(
        self,
        target: str,
        id_field: str | None,
        record_fields: Sequence[Field],
        payload_of: Callable[[Any], Any],
    ) -> None:
        """`record_fields` are those of the URL, where it names the record that a row changes."""
        self._target = target
        self._id_field = id_field
        self._record_fields = record_fields
        self._payload_of = payload_of
        self._seen: dict[int, int] = {}
        """By a payload's digest, how many rows have had it."""
        self._seen_rounded: dict[int, int] = {}
        """As `_seen`, for the rows' rounded readings. Only where the two differ."""
        self._records: set[int] = set()
        self._repeated_records: set[str] = set()

    def identify(self, job: NewJob, payload: Any, rounded: Any) -> Marks:
        """Gives the job an id, unless `--id` has, and returns what else identifies its row."""
        if not self._id_field:
            mark = int(job.digest, 16)
            occurrence = self._seen[mark] = self._seen.get(mark, 0) + 1
            job.submission.id = self._content_id(job.digest, occurrence)
        name, former = self._record_of(job, payload), self._rounded_identity(job, rounded)
        return Marks(name, rounded=former) if name or former else _NO_MARKS

    def end_file(self) -> None:
        for seen in (self._seen, self._seen_rounded, self._records):
            seen.clear()

    def completed(self, marks: Marks) -> Marks:
        """Adds what only the whole file shows: that another row names the same record."""
        return replace(marks, repeated=True) if marks.record in self._repeated_records else marks

    def _content_id(self, digest: str, occurrence: int) -> str:
        return payloads.short_hash(f"{self._target} {digest} {occurrence}".encode())

    def _record_of(self, job: NewJob, payload: Any) -> str | None:
        """A hash of the values in its URL, and of its key, which may choose another account."""
        if not self._record_fields:
            return None
        texts = [job.key]
        for field in self._record_fields:
            value = field.read(payload, job.key)
            texts.append(
                "" if value in (OMIT, None, "") else payloads.as_text(field.convert(value))
            )
        record = payloads.digest(texts)
        if (mark := int(record, 16)) in self._records:
            self._repeated_records.add(record)
        self._records.add(mark)
        return record

    def _rounded_identity(self, job: NewJob, rounded: Any) -> tuple[str, str] | None:
        """Its id and digest by the rounded reading, which is None where that is the same row.

        Rounding can make rows equal, and so it changes the occurrence of rows that it leaves alone.
        """
        digest = job.digest if rounded is None else payloads.digest(self._payload_of(rounded))
        if field := self._id_field:
            job_id = job.submission.id if rounded is None else payloads.field(rounded, field)
        elif rounded is None and not self._seen_rounded:
            return None
        else:
            own, mark = int(job.digest, 16), int(digest, 16)
            before = self._seen.get(mark, 0) - (mark == own)
            occurrence = self._seen_rounded.get(mark, before) + 1
            if mark != own:
                self._seen_rounded.setdefault(own, self._seen[own] - 1)
            if mark != own or mark in self._seen_rounded:
                self._seen_rounded[mark] = occurrence
            job_id = self._content_id(digest, occurrence)
        return None if (job_id, digest) == (job.submission.id, job.digest) else (job_id, digest)
