"""Checks every record before any is sent, keeping the jobs on disk so that memory stays flat."""

import hashlib
import os
import pickle
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Final, NamedTuple, Self

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from paceline.base.chunking import BATCH
from paceline.base.errors import ConfigError, InputError
from paceline.calls.templates import Field
from paceline.config.targets import named_field
from paceline.files.options import BadRow, Fields, Records
from paceline.jobs import payloads
from paceline.jobs.rows import Comparison, Row
from paceline.jobs.spending import parse_budget
from paceline.jobs.submission import NewJob, Submission, prepare
from paceline.operations import runs, spending
from paceline.operations.operation import Backend
from paceline.operations.profile import Profile
from paceline.pacing import Cost
from paceline.sending.decimals import TYPED, DecimalMarks, Typed
from paceline.sending.identities import Identities, RepeatedIds, read_id
from paceline.sending.options import Options
from paceline.sending.unsent import DUPLICATE, INVALID, Unsent, UnsentRows

_BATCH_BYTES: Final = 4_000_000
_MOST_COLUMNS: Final = 200
_MOST_KEYS: Final = 10_000
_decode = msgspec.json.Decoder(list[Row]).decode
_typed = msgspec.json.Decoder(Typed).decode
_encode = msgspec.json.Encoder(enc_hook=float).encode  # A target's durations subclass float.


class _Read(NamedTuple):
    """A record, with what the reader knew of it."""

    place: int
    record: Any
    problem: str
    rounded: Any
    numeric: tuple[str, ...] = ()
    typed: Typed | None = None
    errors: tuple[str, ...] = ()


class Spool:
    def __init__(self, backend: Backend, profile: Profile, options: Options) -> None:
        self.total = 0
        self.skipped = 0
        """Records beyond `--first`, which are checked and not kept."""
        self.columns: tuple[str, ...] = ()
        self.tabular = self.to_fix = False
        self.unit = "line"
        self.keys: Counter[str] = Counter()
        self.mean_cost = Cost()
        self._backend = backend
        self._target = backend.local.target(profile.name) if backend.local else None
        self._profile = profile
        self._options = options
        self._budget = parse_budget(options.budget) if options.budget else None
        self._content = hashlib.blake2b(digest_size=12)
        self._id = _option_field("--id", options.id_field)
        self._order = _option_field("--order-by", options.order_field)
        own_key = Field(profile.key_field) if profile.key_field else None
        self._key = _option_field("--key", options.key_field) or own_key
        self._named = [field.name for field in (self._key, self._id, self._order) if field]
        self._record_fields = () if options.id_field else profile.record_fields
        self._ids = RepeatedIds(self._id)
        self._identities = Identities(
            profile.name, self._id.name if self._id else None, self._record_fields, self._payload
        )
        self._can_skip = True
        """False once a row is unreadable or repeats an id, which `--skip-invalid` cannot settle."""
        self._batches: list[tuple[int, int, int]] = []
        """The position after each, and its offset and size in the file."""

    def __enter__(self) -> Self:
        self._file = tempfile.TemporaryFile()
        self._unsent_file = tempfile.TemporaryFile()
        self._typed_file = tempfile.TemporaryFile()
        self.unsent = UnsentRows(self._unsent_file)
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
        self._unsent_file.close()
        self._typed_file.close()

    @property
    def content_digest(self) -> str:
        return self._content.hexdigest()

    @property
    def fields(self) -> Fields:
        """Those that will be read from each record."""
        fields = dict(self._profile.fields)
        if self._key:
            fields.pop("key", None)  # `{key}` stands for the job's key.
            fields.pop(self._profile.key_field or "", None)
        return fields | dict.fromkeys(self._named, True)

    @property
    def comparison(self) -> Comparison:
        """Only a row that is identified by something other than its content can have changed."""
        used, options = self._profile.used_fields, self._options
        patches = self._profile.patches and bool(self._record_fields)
        if used is None or not (options.id_field or self._record_fields):
            return Comparison(patches=patches, corrects=self.to_fix)
        fields = {*used, *(field.name for field in (self._key, self._order) if field)}
        return Comparison(fields=tuple(sorted(fields)), patches=patches, corrects=self.to_fix)

    @property
    def has_keys(self) -> bool:
        return any(self.keys)

    @property
    def batches_by_key(self) -> bool:
        """Whether the target packs rows into batches, and the rows have several keys."""
        return bool(self._profile.batch_size) and len(self.keys) > 1

    def fill(self, records: Records) -> None:
        """Raises InputError with all the invalid rows, unless they are to be skipped."""
        self.tabular, self.unit = records.columns is not None, records.unit
        self.to_fix = records.to_fix
        fields = dict.fromkeys(records.columns or ())
        omit = self.tabular and self._profile.omits_blanks
        required = [name for name, needed in self.fields.items() if needed and omit]
        batch: list[tuple[_Read, Row | Unsent]] = []
        size = 0
        for index, read in enumerate(self._read(records)):
            try:
                row = self._duplicate(index, read) or self._row(read, required)
            except InputError as error:
                row = _unsent(INVALID, str(error), read)
            if isinstance(read.record, dict) and (self.tabular or len(fields) <= _MOST_COLUMNS):
                fields |= dict.fromkeys(read.record)
            batch.append((read, row))
            size += len(row.job.submission.payload if isinstance(row, Row) else row.record)
            if len(batch) == BATCH or size > _BATCH_BYTES:
                self._keep(batch)
                batch, size = [], 0
        self._keep(batch)
        self._file.flush()
        self._ids.clear()
        self._identities.end_file()
        self.columns = tuple(fields) if self.tabular or len(fields) <= _MOST_COLUMNS else ()
        if self.unsent.invalid and not (self._options.skip_invalid and self._can_skip):
            raise InputError(self._refusal())

    def rows(self, start: int, batches: int = 1) -> list[Row]:
        """From position `start` to the end of its batch, or of several if they are light."""
        found: list[Row] = []
        read = 0
        for end, offset, size in [each for each in self._batches if each[0] > start][:batches]:
            found += _decode(os.pread(self._file.fileno(), size, offset))[start - end :]
            if (read := read + size) > 2 * _BATCH_BYTES:
                break
        for row in found if self._record_fields else ():
            row.marks = self._identities.completed(row.marks)
        return found

    def batches(self) -> Iterator[list[Row]]:
        return map(self.rows, [0, *(end for end, _, _ in self._batches)][:-1])

    def inputs(self) -> Iterator[Any]:
        """Each row's payload. That of a table with columns of numbers also has its `Typed`."""
        self._typed_file.seek(0)
        for batch in self.batches():
            for row in batch:
                payload, typed = row.job.submission.payload, self._typed_file.readline()
                yield {**payloads.decode(payload), TYPED: _typed(typed)} if typed else payload

    def _read(self, records: Records) -> Iterator[_Read]:
        """The records. Where a later one decides about an earlier, all are looked through first."""
        reads = (self._as_read(records, place, record) for place, record in records.rows)
        options = self._options
        numbers = {k: v for k, v in self._profile.number_fields.items() if k not in self._named}
        decimals = DecimalMarks(numbers, records.columns or ())
        keeps_last = options.duplicates == "last"
        if not (keeps_last or decimals.columns):
            yield from reads
            return
        with tempfile.TemporaryFile() as copy:
            count = 0
            for read in reads:
                decimals.observe(read.record, read.numeric)
                if keeps_last:
                    self._ids.look_ahead(read.record, count)
                pickle.dump(tuple(read), copy)
                count += 1
            copy.seek(0)
            decimals.inherit(records.decimal_marks)
            marks = decimals.shown()
            for _ in range(count):
                read = _Read(*pickle.load(copy))
                if decimals.columns:
                    cells = decimals.as_typed(read.record, read.numeric)
                    read = read._replace(typed=Typed(cells, marks))
                doubts = "\n".join(decimals.settle(read.record, read.numeric))
                yield read._replace(problem=f"{read.problem}\n{doubts}".strip()) if doubts else read

    def _as_read(self, records: Records, place: int, record: Any) -> _Read:
        if not isinstance(record, BadRow):
            return _Read(place, record, "", records.rounded.get(place), tuple(records.numeric))
        self._can_skip &= record.record is not None
        numeric, cells = tuple(records.numeric), record.record
        faulty = [name for name in cells if cells[name] in record.errors] if record.errors else []
        if faulty and not any(map(self._is_used, faulty)):
            # As text, the error could go on to another target by way of the results. Release 1
            # sent it as text, so the row is also known by that reading.
            cleared = cells | dict.fromkeys(faulty, "")
            return _Read(place, cleared, "", records.rounded.get(place, cells), numeric)
        return _Read(place, cells, record.problem, None, numeric, errors=record.errors)

    def _is_used(self, column: str) -> bool:
        if (used := self._profile.used_fields) is None:
            return True
        names = (name for path in (*used, *self._named) for name in (path, path.partition(".")[0]))
        return payloads.loose_name(column) in map(payloads.loose_name, names)

    def _duplicate(self, index: int, read: _Read) -> Unsent | None:
        """Settles a repeated id. Validity plays no part, or an outdated row could be sent."""
        if self._options.duplicates == "last":
            outdated = self._ids.has_later(read.record, index)
            return _unsent(DUPLICATE, "a later row has the same id", read) if outdated else None
        if (first := self._ids.earlier_place(read.record, read.place)) is None:
            return None
        assert self._id is not None
        problem = f"the id {self._id.name_in(read.record)!r} is also on {self.unit} {first}"
        if self._options.duplicates:
            return _unsent(DUPLICATE, problem, read)
        self._can_skip = False
        raise InputError(f"{problem}. Pass --duplicates first or --duplicates last to choose")

    def _row(self, read: _Read, required: list[str]) -> Row:
        if read.problem:
            raise InputError(read.problem)
        record, payload = read.record, self._payload(read.record)
        if required and len(payload) < len(record):
            _refuse_blanks(record, required)
        if self._profile.refuses_blanks and payload != record:
            blank = next(name for name in record if name not in payload)
            raise InputError(
                f"the field {blank!r} is part of the URL's query; it cannot be blank. "
                'If it may be, pass --blanks omit, or set blanks = "omit" on the target'
            )
        job = self._job(record, payload)
        return Row(job, self._identities.identify(job, payload, read.rounded))

    def _refusal(self) -> str:
        lines, count = self.unsent.listing(self.unit), self.unsent.invalid
        if len(lines) > 1:
            heading = f"{count:,} {'record is' if count == 1 else 'records are'} invalid:"
            lines = [heading, *(f"  {line}" for line in lines)]
        if self._can_skip and self.total:
            lines.append(
                "--skip-invalid sends the rest, and --failed FILE writes these to correct."
            )
        elif self._options.skip_invalid:
            lines.append("--skip-invalid does not skip an unreadable row or a repeated id.")
        return "\n".join(lines)

    def _job(self, record: Any, payload: Any) -> NewJob:
        options, name = self._options, self._profile.name
        text = payloads.encode(payload)
        if len(text) > payloads.MAX_PAYLOAD_BYTES:
            payloads.decode(text)  # Refuses it in the usual words.
        given = Submission(name, Raw(text), "?", priority=options.priority or 0, origin="file")
        if self._key:
            given.key = self._key.name_in(record)
            _refuse_blanks(record, [self._key.name])
        if self._order:
            given.order_key = self._order.name_in(record)
        if self._id:
            given.id = read_id(self._id, record)
        if self._target:
            return prepare(given, self._target, payload)
        return NewJob(given, payloads.digest(payload), name, given.key)

    def _payload(self, record: Any) -> Any:
        if self.tabular and self._profile.omits_blanks:
            return {name: cell for name, cell in record.items() if payloads.as_text(cell).strip()}
        return record

    def _keep(self, batch: list[tuple[_Read, Row | Unsent]]) -> None:
        if not self._target:
            self._refuse(batch, runs.find_refusals)
        if self._budget:
            self._refuse(batch, partial(spending.find_unbounded, unit=self._budget[1]))
        kept: list[Row] = []
        for read, row in batch:
            position = self.total + len(kept)
            if isinstance(row, Unsent):
                self.unsent.add(replace(row, position=position), self.unit, read.place)
            elif position == self._options.first:
                self.skipped += 1
            else:
                kept.append(row)
                if read.typed:
                    self._typed_file.write(_encode(read.typed) + b"\n")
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

    def _refuse(
        self, batch: list[tuple[_Read, Row | Unsent]], check: Callable[..., list[runs.Refusal]]
    ) -> None:
        """Replaces each row that the operation `check` refuses."""
        rows = {at: row.job.submission for at, (_, row) in enumerate(batch) if isinstance(row, Row)}
        places, given = list(rows), list(rows.values())
        for refusal in check(self._backend, self._profile.name, given) if given else ():
            read = batch[at := places[refusal.index]][0]
            batch[at] = read, _unsent(INVALID, refusal.problem, read)


def _option_field(option: str, text: str | None) -> Field | None:
    try:
        return named_field(text)
    except ConfigError as error:
        raise InputError(f"{option}: {error}") from None


def _unsent(state: str, problem: str, read: _Read) -> Unsent:
    record = {**read.record, TYPED: read.typed} if read.record and read.typed else read.record
    return Unsent(state, problem, Raw(payloads.encode(record)), errors=read.errors)


def _refuse_blanks(record: dict[str, str], required: list[str]) -> None:
    """Left out of the payload, a blank cell would look like a missing column, or match another."""
    for name in required:
        if isinstance(cell := payloads.field(record, name), str) and not cell.strip():
            raise InputError(f"the field {name!r} is blank")
