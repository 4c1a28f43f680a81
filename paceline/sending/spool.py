"""Checks every record before any is sent, keeping the jobs on disk so that memory stays flat."""

import hashlib
import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import Any, Final, Self

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from paceline.base.chunking import BATCH
from paceline.base.errors import InputError
from paceline.calls.templates import OMIT
from paceline.files.options import Fields, Records
from paceline.jobs import payloads
from paceline.jobs.rows import Comparison, Marks, Row
from paceline.jobs.submission import NewJob, Submission, prepare
from paceline.operations import runs
from paceline.operations.operation import Backend
from paceline.operations.profile import Profile
from paceline.pacing import Cost
from paceline.sending.options import Options

_BATCH_BYTES: Final = 4_000_000
_MOST_COLUMNS: Final = 200
_MOST_KEYS: Final = 10_000
_NO_MARKS: Final = Marks()
_decode = msgspec.json.Decoder(list[Row]).decode
_encode = msgspec.json.Encoder(enc_hook=float).encode  # A target's durations subclass float.


class Spool:
    def __init__(self, backend: Backend, profile: Profile, options: Options) -> None:
        self.total = 0
        self.skipped = 0
        """Records beyond `--first`, which are checked and not kept."""
        self.columns: tuple[str, ...] = ()
        self.tabular = False
        self.keys: Counter[str] = Counter()
        self.mean_cost = Cost()
        self._backend = backend
        self._target = backend.local.target(profile.name) if backend.local else None
        self._profile = profile
        self._options = options
        self._content = hashlib.blake2b(digest_size=12)
        self._key_field = options.key_field or profile.key_field
        self._record_fields = () if options.id_field else profile.record_fields
        self._seen: dict[int, int] = {}
        self._seen_rounded: dict[int, int] = {}
        """As `_seen`, for the rows' rounded readings. Only where the two differ."""
        self._records: set[int] = set()
        self._repeated_records: set[str] = set()
        self._batches: list[tuple[int, int, int]] = []
        """The position after each, and its offset and size in the file."""

    def __enter__(self) -> Self:
        self._file = tempfile.TemporaryFile()
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def content_digest(self) -> str:
        return self._content.hexdigest()

    @property
    def fields(self) -> Fields:
        """Those that will be read from each record."""
        options, fields = self._options, dict(self._profile.fields)
        if self._key_field:
            fields.pop("key", None)  # `{key}` stands for the job's key.
            fields.pop(self._profile.key_field or "", None)
        named = filter(None, (self._key_field, options.id_field, options.order_field))
        return fields | dict.fromkeys(named, True)

    @property
    def comparison(self) -> Comparison:
        """Only a row that is identified by something other than its content can have changed."""
        used, options = self._profile.used_fields, self._options
        patches = self._profile.patches and bool(self._record_fields)
        if used is None or not (options.id_field or self._record_fields):
            return Comparison(patches=patches)
        fields = {*used, *filter(None, (self._key_field, options.order_field))}
        return Comparison(fields=tuple(sorted(fields)), patches=patches)

    def fill(self, records: Records) -> None:
        self.tabular = records.columns is not None
        fields = dict.fromkeys(records.columns or ())
        omit = self.tabular and self._profile.omits_blanks
        required = [name for name, needed in self.fields.items() if needed and omit]
        batch: list[Row] = []
        places: list[int] = []
        size = 0
        for place, record in records.rows:
            payload = self._payload(record)
            try:
                if required and len(payload) < len(record):
                    _refuse_blanks(record, required)
                if self._profile.refuses_blanks and payload != record:
                    blank = next(name for name in record if name not in payload)
                    raise InputError(
                        f"the field {blank!r} is part of the URL's query; it cannot be blank. "
                        'If it may be, pass --blanks omit, or set blanks = "omit" on the target'
                    )
                job = self._job(place, record, payload, records.unit)
                name = self._record_of(job, payload)
                rounded = self._rounded_identity(job, records.rounded.get(place))
                marks = Marks(name, rounded=rounded) if name or rounded else _NO_MARKS
            except InputError as error:
                raise InputError(f"{records.unit} {place}: {error}") from None
            if not self.tabular and len(fields) <= _MOST_COLUMNS and isinstance(record, dict):
                fields |= dict.fromkeys(record)
            batch.append(Row(job, marks))
            places.append(place)
            size += len(job.submission.payload)
            if len(batch) == BATCH or size > _BATCH_BYTES:
                self._keep(batch, places, records.unit)
                batch, places, size = [], [], 0
        self._keep(batch, places, records.unit)
        self._file.flush()
        for seen in (self._seen, self._seen_rounded, self._records):
            seen.clear()
        self.columns = tuple(fields) if self.tabular or len(fields) <= _MOST_COLUMNS else ()

    def rows(self, start: int, batches: int = 1) -> list[Row]:
        """From position `start` to the end of its batch, or of several if they are light."""
        found: list[Row] = []
        read = 0
        for end, offset, size in [each for each in self._batches if each[0] > start][:batches]:
            found += _decode(os.pread(self._file.fileno(), size, offset))[start - end :]
            if (read := read + size) > 2 * _BATCH_BYTES:
                break
        for row in found if self._repeated_records else ():
            if row.marks.record in self._repeated_records:
                row.marks = replace(row.marks, repeated=True)
        return found

    def batches(self) -> Iterator[list[Row]]:
        return map(self.rows, [0, *(end for end, _, _ in self._batches)][:-1])

    def _job(self, place: int, record: Any, payload: Any, unit: str) -> NewJob:
        options, name = self._options, self._profile.name
        text = payloads.encode(payload)
        if len(text) > payloads.MAX_PAYLOAD_BYTES:
            payloads.decode(text)  # Refuses it in the usual words.
        given = Submission(name, Raw(text), "?", priority=options.priority or 0, origin="file")
        if self._key_field:
            given.key = payloads.text_field(record, self._key_field)
        if options.order_field:
            given.order_key = payloads.text_field(record, options.order_field)
        if options.id_field:
            given.id = payloads.text_field(record, options.id_field)
            mark = int(payloads.short_hash(given.id.encode()), 16)  # Smaller than the id.
            if first := self._seen.get(mark):
                raise InputError(f"the id {given.id!r} is also on {unit} {first}")
            self._seen[mark] = place
        if self._target:
            job = prepare(given, self._target, payload)
        else:
            job = NewJob(given, payloads.digest(payload), name, given.key)
        if not options.id_field:
            mark = int(job.digest, 16)
            occurrence = self._seen[mark] = self._seen.get(mark, 0) + 1
            given.id = self._content_id(job.digest, occurrence)
        return job

    def _content_id(self, digest: str, occurrence: int) -> str:
        return payloads.short_hash(f"{self._profile.name} {digest} {occurrence}".encode())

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
        digest = job.digest if rounded is None else payloads.digest(self._payload(rounded))
        if field := self._options.id_field:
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

    def _payload(self, record: Any) -> Any:
        if self.tabular and self._profile.omits_blanks:
            return {name: cell for name, cell in record.items() if cell.strip()}
        return record

    def _keep(self, batch: list[Row], places: list[int], unit: str) -> None:
        if batch and not self._target:
            rows = [row.job.submission for row in batch]
            if refusal := runs.check_rows(self._backend, self._profile.name, rows):
                raise InputError(f"{unit} {places[refusal.index]}: {refusal.problem}")
        kept = batch[: self._options.first - self.total] if self._options.first else batch
        self.skipped += len(batch) - len(kept)
        if not kept:
            return
        jobs = [row.job for row in kept]
        if not self.total:
            units, tokens = zip(*((job.cost.units, job.cost.tokens) for job in jobs), strict=True)
            self.mean_cost = Cost(sum(units) / len(kept), sum(tokens) / len(kept))
        if len(self.keys) < _MOST_KEYS:
            self.keys.update(job.key for job in jobs)
        self.total += len(kept)
        self._content.update("".join(f"{j.submission.id} {j.digest}\n" for j in jobs).encode())
        offset = self._file.tell()
        self._batches.append((self.total, offset, self._file.write(_encode(kept))))


def _refuse_blanks(record: dict[str, str], required: list[str]) -> None:
    """Left out of the payload, a blank cell would look like a missing column, or match another."""
    for name in required:
        if isinstance(cell := payloads.field(record, name), str) and not cell.strip():
            raise InputError(f"the field {name!r} is blank")
