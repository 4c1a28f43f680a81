"""Saves a page's records and its successor, in the transaction that records its reply."""

from collections.abc import Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, Final, cast

from msgspec import Raw, json
from msgspec.structs import replace
from sqlalchemy import bindparam, func, or_, select, update

from paceline.base.chunking import BATCH, chunks
from paceline.base.timings import GATHER_S
from paceline.jobs.claims import Result
from paceline.jobs.fetches import NewPage, Position
from paceline.jobs.steps import PageRead, Sequel
from paceline.jobs.submission import NewJob, Submission, printable, split_lane
from paceline.pacing import Cost
from paceline.replies.pages.page import Page
from paceline.replies.pages.tally import why_incomplete
from paceline.store.bulk import BulkInsert, BulkUpdate
from paceline.store.fetches import versions
from paceline.store.jobs.insert import Inserter, Known
from paceline.store.jobs.unit_of_work import Queue, StoredJob, UnitOfWork
from paceline.store.schema.fetches import fetches, pages
from paceline.store.schema.jobs import jobs

_COPIED: Final = jobs.c["payload", "digest", "priority", "cost", "tokens", "trace"]
_JOB: Final = select(*_COPIED).where(jobs.c.seq == bindparam("seq"))
_PAGE: Final = (
    select(*pages.c["root", "position", "is_output"], *_COPIED)
    .join(jobs, jobs.c.seq == pages.c.job)
    .where(pages.c.job == bindparam("seq"))
)
_REPEATED: Final = select(*pages.c["position", "fingerprint"]).where(
    or_(pages.c.address == bindparam("address"), pages.c.fingerprint == bindparam("fingerprint"))
)
_SAVE: Final = BulkUpdate(pages, ("fingerprint", "count", "inferred", "records", "names", "job"))
_NAMES: Final = select(pages.c.names).where(
    pages.c.root == bindparam("root"),
    pages.c.position >= bindparam("first"),
    pages.c.position < bindparam("last"),
    func.length(pages.c.position) == bindparam("length"),
)
_SAVE_MARK: Final = update(fetches).where(fetches.c.job == bindparam("root"))
_ADD: Final = BulkInsert(pages, ("job", "root", "position", "is_output", "unsettled", "address"))
_SET_STEP: Final = BulkUpdate(jobs, ("step", "queued_at", "seq"))


class PageSaver:
    """Collects the pages of one transaction."""

    def __init__(self, work: UnitOfWork) -> None:
        self._work = work
        self._saved: list[tuple[Any, ...]] = []
        self._next: dict[tuple[str, bool], list[NewPage]] = {}

    def add(self, job: StoredJob, queue: Queue, result: Result, read: PageRead) -> Result:
        """Takes the records out of a result. Returns it as a failure if the list is unsound."""
        tx = self._work.tx
        if (row := tx.execute(_PAGE, {"seq": job.seq}).first()) is None:
            return replace(result, sequel=Sequel(failure="its fetch has been deleted"))
        if result.truncated:
            return replace(result, sequel=Sequel(failure="the page is too large to report"))
        root, position = row.root, Position(row.position)
        fingerprint = read.fingerprint and position.in_list(root, read.fingerprint)
        address = read.next and position.in_list(root, read.next.address)
        hashes = {"address": address or "", "fingerprint": fingerprint or ""}
        if earlier := min(tx.execute(_REPEATED, hashes), key=itemgetter(0), default=None):
            own, other = position.numbers[-1], Position(earlier.position).numbers[-1]
            way = str(read.next and (read.next.link or read.next.token))[:100]
            why = f"page {own:,} leads back to page {other:,}: the cursor or link {way} is repeated"
            if fingerprint and earlier.fingerprint == fingerprint:
                why = f"page {own:,} has the same records as page {other:,}: the page is repeated"
            return replace(result, sequel=Sequel(failure=why))
        if read.harmless is not None:
            names = chain(self._earlier_names(root, position), [read.names])
            if doubt := why_incomplete(names, read.harmless):
                return replace(result, sequel=Sequel(failure=doubt))
        lines = result.body[1:-1].replace(b",\n", b"\n")
        lines += b"\n" if lines else b""
        count, inferred = lines.count(b"\n"), printable(read.inferred) or None
        self._saved.append((fingerprint, count, inferred, lines, read.names, job.seq))
        if read.next:
            following = _page(row, queue, root, position.next, read.next, row.is_output)
            self._next.setdefault((queue.run, queue.private), []).append(following)
        elif read.mark is not None and len(position.numbers) == 1:
            tx.execute(_SAVE_MARK, {"root": root, "mark": json.encode(read.mark).decode()})
        return replace(result, body=b'{"records":%d}' % count)

    def _earlier_names(self, root: int, last: Position) -> Iterator[bytes]:
        first = Position.of(*last.numbers[:-1], 1)
        bounds = {"root": root, "first": str(first), "last": str(last), "length": len(last)}
        return filter(None, self._work.tx.execute(_NAMES, bounds).scalars())

    def save(self) -> None:
        _SAVE(self._work.tx, self._saved)
        for (run, private), following in self._next.items():
            add_pages(self._work, following, run, private)


def first_page(
    work: UnitOfWork, root: StoredJob, position: Position, page: Page, is_output: bool
) -> None:
    queue, row = work.queue(root.queue_id), work.tx.execute(_JOB, {"seq": root.seq}).one()
    first = _page(row, queue, root.seq, position, page, is_output)
    add_pages(work, [first], queue.run, queue.private)


def add_pages(work: UnitOfWork, new: Sequence[NewPage], run: str, private: bool) -> None:
    tx = work.tx
    for chunk in chunks(new, BATCH):
        some = versions.line_up(work, chunk, run, private)
        inserter = Inserter(work, [each.job for each in some], run, private)
        for each in some:
            inserter.add(each.job)
        inserter.write()
        rows, steps, records = [], [], {}
        for each in some:
            seq = cast(Known, inserter.known(each.job)).seq
            address = each.page and each.position.in_list(each.root, each.page.address)
            rows.append((seq, each.root, str(each.position), each.is_output, True, address))
            # Backdated, or each page would wait for others to gather behind it.
            steps.append((each.step.stored(), tx.now - GATHER_S, seq))
            if each.record:
                records[seq] = each.record
        _ADD(tx, rows)
        _SET_STEP(tx, steps)
        versions.enter(tx, records)


def _page(
    like: Any, queue: Queue, root: int, position: Position, page: Page, is_output: bool
) -> NewPage:
    """A page's job, with the payload, cost and trace of `like`. It needs no configuration."""
    given = Submission(
        queue.target,
        Raw(like.payload),
        position.job_id(root),
        priority=like.priority,
        origin="generated",
    )
    cost = Cost(like.cost, like.tokens)
    job = NewJob(given, like.digest, *split_lane(queue.lane), cost=cost, has_callback=True)
    job.trace = like.trace or ""
    return NewPage(job, root, position, page, is_output)
