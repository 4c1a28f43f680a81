"""A row of a file as a job, and how to tell whether an earlier run sent the same row."""

from typing import Any

from msgspec import Struct

from paceline.jobs import payloads
from paceline.jobs.submission import NewJob


class Marks(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """What a row can be recognised by, beside its id."""

    record: str | None = None
    """A hash of what its URL names, for a PUT, PATCH or DELETE."""
    repeated: bool = False
    """Other rows of the file have the same record, so it does not identify this one."""
    rounded: tuple[str, str] | None = None
    """Its id and digest with its numbers rounded as the workbook shows them, if those differ."""


class Row(Struct, array_like=True, gc=False):
    job: NewJob
    marks: Marks = Marks()

    @property
    def record(self) -> str | None:
        """As it is stored. With the target in it, no row can stand for another target's job."""
        if self.marks.record is None:
            return None
        return payloads.short_hash(f"{self.job.submission.target} {self.marks.record}".encode())

    @property
    def slot(self) -> str:
        """Shared by the versions of a row."""
        given = self.job.submission
        name = given.id if self.marks.repeated else self.marks.record or given.id
        return payloads.short_hash(f"row\n{given.target}\n{name}".encode())


class Comparison(Struct, frozen=True, kw_only=True):
    """How two versions of a row are compared."""

    fields: tuple[str, ...] | None = None
    """The fields that matter. None means all of them."""
    patches: bool = False
    """Rows change only the fields they have, so one with other fields does not replace another."""
    corrects: bool = False
    """The rows are from a file to fix, which later sends may have left behind."""

    def fingerprint(self, job: NewJob) -> str:
        return job.digest if self.fields is None else self.of_payload(job.submission.payload)

    def of_payload(self, text: Any) -> str:
        payload = payloads.decode(text)
        values = {name: payloads.field(payload, name) for name in self.fields or ()}
        return payloads.digest({k: v for k, v in values.items() if v is not payloads.MISSING})
