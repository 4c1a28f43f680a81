"""Saves a page's records and its successor, in the transaction that records its reply."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any, Final, cast

from msgspec import Raw, json
from msgspec.structs import replace
from sqlalchemy import bindparam, or_, select, update

from paceline.base.chunking import BATCH, chunks
from paceline.base.timings import GATHER_S
from paceline.jobs.claims import Result
from paceline.jobs.fetches import NewPage, Position
from paceline.jobs.steps import PageRead, Sequel, read_step
from paceline.jobs.submission import NewJob, Submission, printable, split_lane
from paceline.pacing import Cost
from paceline.replies.pages.page import Page
from paceline.replies.pages.records import Misfit
from paceline.store.bulk import BulkInsert, BulkUpdate
from paceline.store.fetches import rounds, versions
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
_REPEATED: Final = select(*pages.c["position", "address", "fingerprint"]).where(
    or_(pages.c.address == bindparam("address"), pages.c.fingerprint == bindparam("fingerprint"))
)
_SAVE: Final = BulkUpdate(pages, ("fingerprint", "count", "inferred", "records", "names", "job"))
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
        page = cast(Page, read_step(job.progress.step).page)
        fingerprint = read.fingerprint and position.in_list(
            root, f"{page.round.number} {read.fingerprint}"
        )
        lines = result.body[1:-1].replace(b",\n", b"\n")
        lines += b"\n" if lines else b""
        try:
            self._refuse_repeat(root, position, page, read, fingerprint)
            lines, following = rounds.sift(tx, root, position, page.round, read, lines)
        except Misfit as misfit:  # The body is no longer the reply, and must not pass for it.
            return replace(result, body=b"", sequel=Sequel(failure=str(misfit)))
        count, inferred = lines.count(b"\n"), printable(read.inferred) or None
        self._saved.append((fingerprint, count, inferred, lines, read.names, job.seq))
        if following:
            new = _page(row, queue, root, position.next, following, row.is_output)
            self._next.setdefault((queue.run, queue.private), []).append(new)
        # A later round drops the records that it knows, so its mark could be past their changes.
        if read.mark is not None and len(position.numbers) == page.round.number == 1:
            tx.execute(_SAVE_MARK, {"root": root, "mark": json.encode(read.mark).decode()})
        return replace(result, body=b'{"records":%d}' % count)

    def _refuse_repeat(
        self, root: int, position: Position, page: Page, read: PageRead, fingerprint: str | None
    ) -> None:
        """Raises Misfit if the list has had this page's records, or the next page's request."""
        address = read.next and position.in_list(root, read.next.address)
        hashes = {"address": address or "", "fingerprint": fingerprint or ""}
        found = self._work.tx.execute(_REPEATED, hashes).all()
        # New records may push a whole page on. A tally accounts for that, so it may come twice.
        is_tallied = page.tally and read.next and read.next.tally
        if is_tallied and [each.address == address for each in found] == [False]:
            return
        if earlier := min(found, key=itemgetter(0), default=None):
            own, other = position.numbers[-1], Position(earlier.position).numbers[-1]
            way = str(read.next and (read.next.link or read.next.token))[:100]
            why = f"page {own:,} leads back to page {other:,}: the cursor or link {way} is repeated"
            if fingerprint and earlier.fingerprint == fingerprint:
                why = f"page {own:,} has the same records as page {other:,}: the page is repeated"
                why += ". The API may ignore the parameter that should select a page" * (other == 1)
            raise Misfit(why)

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
