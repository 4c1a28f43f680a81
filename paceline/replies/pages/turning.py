"""Decides what follows a page: the next one, the end of its list, or a failure with its reason.

A list ends only on a clear signal, and only if nothing else in the reply says that there is more.
"""

from typing import Any, Final, NamedTuple
from urllib.parse import parse_qs, urlsplit

from msgspec.structs import replace

from paceline.replies.pages import marks, places, records, scouting, shifts
from paceline.replies.pages.edges import Listing
from paceline.replies.pages.marks import Mark
from paceline.replies.pages.names import pack
from paceline.replies.pages.page import Page, Scout
from paceline.replies.pages.records import Found, Misfit
from paceline.replies.pages.settings import PageSettings
from paceline.replies.pages.signs import Sign, Signs, as_count, as_flag
from paceline.replies.paths import encode, has_path
from paceline.replies.reply import Outcome, Reply
from paceline.replies.sources import HEADER, Answer

MAX_EMPTY_PAGES: Final = 1000
"""The most pages in a row that may have a way on and no records."""
_LONGEST_TOKEN: Final = 60_000
_PAST_THE_END: Final = (404, 416)
_ONE_WAY: Final = "the API gives a page only once, so a deletion during the fetch may hide a record"


class Turn(NamedTuple):
    records: list[Any]
    next: Page | None = None
    fingerprint: str | None = None
    """Equal for two pages with the same records. None if it has none."""
    mark: Mark | None = None
    inferred: str = ""
    names: bytes = b""
    """Those of `records`, packed, in a list that keeps a tally."""
    harmless: int | None = None
    """Set by such a list's last page: how many of all its names may be repeats.

    `next` then begins another round, which the store drops if the names show no need for it."""


def turn(settings: PageSettings, page: Page, answer: Answer, asked: Any) -> Turn:
    """Reads a page. `asked` is the request's value for the paging parameter. Raises Misfit."""
    try:
        return _Reading(settings, page, answer, asked).turn()
    except Misfit:
        if page.scout:
            return Turn([], scouting.after_refusal(page.scout))
        raise


def after_failure(settings: PageSettings, page: Page, reply: Reply, status: int) -> Turn | None:
    """What follows an error, or None if it stands. Raises Misfit."""
    if reply.outcome is Outcome.THROTTLED or reply.retry_after_s is not None:
        return None
    is_refused = reply.outcome is Outcome.FAIL and not reply.blocked
    if (scout := page.scout) and (scout.is_guess or is_refused):
        return Turn([], scouting.after_refusal(scout))
    if not (is_refused or (reply.blocked and page.is_signed)):
        return None
    if page.detour:
        return _without_check(settings, page)
    if page.is_signed and page.looks_back == page.round.number == 1 and page.tally:
        # Asking for the first page again may have voided this link.
        again = shifts.read_again(shifts.one_way(page), replace(page.tally, has_lost_track=True))
        return Turn([], again, mark=page.mark, inferred=_ONE_WAY, harmless=page.tally.harmless)
    if page.number == 1 or not (settings.page or settings.offset):
        return None
    if page.overlap:
        return Turn([], shifts.without_overlap(page))
    if page.seen == page.total or (status in _PAST_THE_END and page.seen >= (page.total or 0)):
        return without_records(settings, page)
    return None


def _without_check(settings: PageSettings, page: Page) -> Turn | None:
    """Goes on after a look back that gave no page. None if the list had been seen to move."""
    if not (page.detour and page.behind and page.behind.is_blind and page.tally):
        return None
    # The list may have shrunk to before that page. If so, it is there in the next round.
    may_have_shrunk = page.round.number == 1 and not page.is_signed
    tally = replace(page.tally, has_lost_track=page.tally.has_lost_track or may_have_shrunk)
    if (then := page.detour.then) is None:
        turn = _end(settings, replace(page, tally=tally), [])
    else:
        then = replace(then, tally=then.tally and tally)
        turn = Turn([], then if may_have_shrunk else shifts.one_way(then))
    return turn._replace(inferred="" if may_have_shrunk else _ONE_WAY)


def without_records(settings: PageSettings, page: Page) -> Turn:
    """The end of a list, at a reply that has no body to read. Raises Misfit."""
    if page.scout:
        return Turn([], scouting.after_refusal(page.scout))
    if unchecked := _without_check(settings, page):
        return unchecked
    if page.detour:
        raise Misfit("a page that was read again, since the list had changed, has no records")
    if page.seen < (page.total or 0):
        raise Misfit(f"the list ended after {page.seen:,} of its {page.total:,} records")
    if page.behind and page.behind.may_have_gained(0, nothing := Listing([], None)):
        return Turn([], shifts.detour(page, nothing, page, None))
    return _end(settings, page, [])


def _end(settings: PageSettings, page: Page, found: list[Any]) -> Turn:
    if settings.since and page.seen and page.mark is None:
        raise Misfit(f"no page or record has a mark at {settings.since_source}, for `since`")
    if page.tally is None:
        return Turn(found, mark=page.mark)
    again = shifts.read_again(page, page.tally)
    return Turn(found, again, mark=page.mark, harmless=page.tally.harmless)


def _with_copies(record: Any, copied: dict[str, Any]) -> dict[str, Any]:
    own = record if isinstance(record, dict) else {"value": record}
    for name, value in copied.items():
        if own.get(name) is not None and str(own[name]) != str(value):
            raise Misfit(f"a child has its own {name!r}, so `copy` needs another name")
    return own | copied


class _Reading:
    def __init__(self, settings: PageSettings, page: Page, answer: Answer, asked: Any) -> None:
        self._settings, self._page, self._answer, self._asked = settings, page, answer, asked
        self._inferred: list[str] = []
        self._found = self._find()
        self._signs = Signs(answer, self._found.path)
        self._received = max(0, len(self._found.records) - page.overlap)

    def turn(self) -> Turn:
        page, found = self._page, self._found.records
        has_room = page.number == 1 and places.has_room(self._answer.url, len(found))
        listing = Listing(found, self._stated_total(), has_room)
        if page.scout:
            return Turn([], self._scout_on(page.scout, listing))
        turn = (
            self._after_detour(page.detour.then, listing) if page.detour else self._go_on(listing)
        )
        if turn.next and turn.harmless is None and page.mark is None and not page.seen:
            turn = self._with_safe_mark(turn, turn.next)
        if page.tally or page.round.number > 1 or (turn.next and turn.next.tally):
            turn = turn._replace(names=pack(turn.records))
        if turn.next and turn.next.behind:
            turn = turn._replace(next=self._with_landmark(turn.next, listing))
        if page.copied:
            return turn._replace(records=[_with_copies(each, page.copied) for each in turn.records])
        return turn

    def _after_detour(self, then: Page | None, listing: Listing) -> Turn:
        settings, page = self._settings, self._page
        if not listing.records and (unchecked := _without_check(settings, page)):
            return unchecked
        gained, tally = shifts.after_detour(page, listing)
        if then is None:
            return _end(settings, replace(page, tally=tally), gained)
        then = replace(then, tally=then.tally and tally)
        return Turn(gained, shifts.after_looking_back(page, then))

    def _with_landmark(self, following: Page, listing: Listing) -> Page:
        left, link = self._pages_left(following), self._signs.last_link()
        last_link = None if following.midway else link and self._answer.on_origin(link)
        return scouting.for_landmark(following, listing.gaps, last_link, left)

    def _with_safe_mark(self, turn: Turn, following: Page) -> Turn:
        """At the first of several pages, has a counter's value fixed before any record is kept."""
        settings, page, found = self._settings, self._page, self._found.records
        if page.is_scouted or page.round.number > 1 or settings.cursor == settings.since_parameter:
            return turn
        values = self._marks(found)
        if not marks.are_counters(settings.since_source, values, self._answer.url, self._answer.at):
            return turn
        first = Page(since=page.since, records=following.records, is_scouted=True)
        search = scouting.for_mark(replace(first, longest=len(found)), values)
        return Turn([], search, inferred=turn.inferred)

    def _scout_on(self, scout: Scout, listing: Listing) -> Page:
        settings, signs, values = self._settings, self._signs, self._marks(listing.records)
        if more := self._more():
            return scouting.after(scout, listing, values, more.value)
        has_way = signs.link() or (settings.cursor and signs.token())
        needs_link = not (settings.parameter or settings.next)
        goes_on = True if has_way else False if needs_link or signs.says_no_link() else None
        return scouting.after(scout, listing, values, goes_on)

    def _marks(self, found: list[Any]) -> list[Mark]:
        source = self._settings.since_source
        return marks.values_in(source, self._answer, found) if source else []

    def _go_on(self, listing: Listing) -> Turn:
        settings, page, behind = self._settings, self._page, self._page.behind
        fingerprint = listing.fingerprint
        is_same = bool(fingerprint) and fingerprint == page.previous
        if page.probing and (is_same or (behind and behind.is_much_like(listing))):
            second = replace(page, number=page.number + 1, token=2, probing=False, probes=1)
            return Turn([], second)
        if page.overlap and (is_same or not listing.records):
            return Turn([], shifts.without_overlap(page))
        if behind and -behind.lost(listing.total) >= len(listing.records):
            fingerprint = None  # New records may have pushed a whole page on.
        elif is_same and page.seen == page.total:  # It answers with its last page for any beyond.
            return _end(settings, page, [])
        repeats = behind.repeats(listing, is_tallied=bool(page.tally)) if behind else 0
        new = listing.records[repeats:]
        tally = None if settings.total is False else shifts.tally_after(page, listing, repeats)
        landmark = shifts.landmark_after(page, listing, tally)
        after = replace(self._counted(fingerprint, new), tally=tally, landmark=landmark)
        # A short page with nothing new is the list's end, pushed on. A busy list has no empty one.
        is_spent = not (new or is_same) and len(listing.records) < page.longest
        if is_spent and not ((more := self._more()) and more.value):
            self._received = 0
        following = None if self._found.is_single and not settings.next else self._next(after)
        if following := following and self._prepared(following, listing):
            turn = Turn(new, following)
        else:  # A list of one page cannot have moved.
            turn = _end(settings, after if page.tally else replace(after, tally=None), new)
        # Nothing can have slid onto a page that ended the list.
        if behind and behind.total != page.seen and behind.may_have_gained(repeats, listing):
            turn = Turn(new, shifts.detour(page, listing, after, following))
        return turn._replace(fingerprint=fingerprint, inferred="; ".join(self._inferred))

    def _prepared(self, following: Page, listing: Listing) -> Page:
        """The next page, ready to be asked for. Raises Misfit if the list is too long."""
        settings, page = self._settings, self._page
        if page.number >= settings.max_pages:
            raise Misfit(f"the list goes on after {page.number:,} pages, which is `max_pages`")
        if following.empty >= MAX_EMPTY_PAGES:
            raise Misfit(f"{MAX_EMPTY_PAGES:,} pages in a row had no records, and more follow")
        if not listing.records:
            return following if page.tally else replace(following, tally=None)
        if (parameter := places.parameter_of(settings, following, listing.records[-1])) is None:
            return replace(following, tally=None)
        return shifts.looking_back(page, listing, following, parameter, bool(settings.offset))

    def _find(self) -> Found:
        document, is_child = self._answer.document, self._page.copied is not None
        if document is None:
            raise Misfit("the reply is not JSON, in UTF-8 or in a charset that it declares")
        if isinstance(document, dict) and "data" in document and document.get("errors"):
            raise Misfit("the reply has errors beside its data, so it may lack records")
        if path := self._page.records or self._settings.records:
            return records.at_path(document, path)
        found = records.infer(document, is_child)
        if found.is_single:
            self._inferred.append(f"each {'child' if is_child else 'reply'} is one record")
        elif found.path:
            self._inferred.append(
                "each reply is a list of records"
                if isinstance(document, list)
                else f"the records are at {found.path}"
            )
        return found

    def _counted(self, fingerprint: str | None, new: list[Any]) -> Page:
        """The next page, with all but its address."""
        settings, page, found = self._settings, self._page, self._found
        midway = page.midway or (page.number == 1 and self._starts_midway())
        stated = None if midway else self._stated_total()
        totals = [total for total in (page.total, stated) if total is not None]
        mark, began_at = page.mark, page.began_at
        if settings.since and not page.is_mark_final:
            mark = marks.carry(settings.since_source, mark, self._answer, new, began_at)
            began_at = began_at or self._answer.at
        if marks.any_before(page.since, self._marks(new)):
            self._inferred.append(
                f"the API may ignore {settings.since_parameter}, as it gave records from before "
                "the mark"
            )
        return replace(
            page,
            number=page.number + 1,
            records=None if found.path == settings.records else found.path,
            seen=page.seen + self._received,
            empty=0 if self._received else page.empty + 1,
            longest=max(page.longest, len(found.records)),
            total=min(totals, default=None),
            midway=midway,
            mark=mark,
            began_at=began_at,
            previous=fingerprint,
            probing=False,
            behind=None,
        )

    def _next(self, after: Page) -> Page | None:
        more, settings = self._more(), self._settings
        following = None
        if not more or more.value:
            numbered = settings.page or settings.offset
            following = self._next_number(after, more) if numbered else self._next_stated(after)
        if following is None:
            self._check_end(after, more)
        return following

    def _next_stated(self, after: Page) -> Page | None:
        """Follows the link or cursor in the reply."""
        settings, source = self._settings, self._settings.next or self._page.next
        way = Sign(source, self._answer.read(source)) if source else None
        if not settings.next and not (way and way.value):
            way = self._signs.token() if settings.cursor else self._signs.link()
            if way:
                self._inferred.append(f"the next page is at {way.source}")
        if way is None or not way.value:
            return None
        if len(encode(way.value)) > _LONGEST_TOKEN:
            raise Misfit(f"{way.source} has over {_LONGEST_TOKEN:,} characters")
        after = replace(after, next=None if settings.next else way.source)
        if settings.cursor:
            return replace(after, token=places.cursor_in(way.value, settings.cursor))
        if not isinstance(way.value, str) or not any(sign in way.value for sign in "/?"):
            raise Misfit(f"{way.source} is no URL; set `cursor` to the parameter that takes it")
        if (link := self._answer.on_origin(way.value)) is None:
            raise Misfit(f"the link at {way.source} leads to another origin, and was not followed")
        return replace(after, link=link)

    def _next_number(self, after: Page, more: Sign | None) -> Page | None:
        """Advances by what was received, since a server may cap a page below the size asked for."""
        signs, received, total = self._signs, self._received, self._total(loosely=False)
        pages_left = self._pages_left(after)
        goes_on = self._settings.page and (more or (pages_left or 0) > 0)
        if not (received or goes_on) or signs.says_no_link():
            return None
        if total and after.seen == total.value and not after.midway:
            return None
        asked = as_count(self._asked)
        if asked is None and self._asked is not None:
            raise Misfit(f"the request's {self._settings.parameter} is no whole number")
        if self._settings.offset:
            return replace(after, token=(asked or 0) + len(self._found.records))
        if pages_left == 0:
            return None
        if asked is None and (stated := signs.page_number()):
            asked = stated.value
        if asked is None:
            return replace(after, token=1, probing=True)
        return replace(after, token=asked + 1)

    def _pages_left(self, after: Page) -> int | None:
        pages = None if self._settings.total is False else self._signs.page_count()
        return (
            pages.value - self._page.number + after.probes if pages and not after.midway else None
        )

    def _check_end(self, after: Page, more: Sign | None) -> None:
        """Raises Misfit if the reply says that the list has more than was fetched."""
        settings, signs = self._settings, self._signs
        if more and more.value:
            token = None if settings.parameter else signs.token()
            why = f"{more.source} says that there is more, but {self._dead_end()}"
            raise Misfit(_unfollowed(token) if token else why)
        is_only_page = self._page.number == 1 and not (settings.page or settings.offset)
        if is_only_page and settings.has_more is None and not more:
            source = settings.next
            is_stated = source and has_path(self._answer.document, source)
            way = None if is_stated else signs.link() or signs.token()
            if way and self._found.records:
                missing = f"the reply has nothing at {source}, and " if source else ""
                raise Misfit(missing + _unfollowed(way))
            if source and not is_stated:
                self._inferred.append(f"the reply has nothing at {source}, so it is the only page")
            elif self._may_be_one_of_many(after):
                self._inferred.append(
                    "there is one page, as the reply shows no other (if there are more, "
                    "set `page`, `offset` or `cursor`)"
                )
        is_unproven = not self._received and after.seen != after.total and not more
        if is_unproven and settings.has_more is None and (error := signs.error()):
            raise Misfit(
                f"an empty page has {error.source}, so it may not be the end. "
                "If it is, set `has_more` to false"
            )
        if settings.has_more is None and (cut := signs.cut()):
            raise Misfit(f"{cut.source} says that the API left records out; narrow the request")
        counted = f"{after.total:,}" if after.total and after.seen < after.total else None
        if not counted and after.seen and (self._pages_left(after) or 0) > 0:
            counted = "more pages"
        if counted:
            advice = "it may cap its results"
            if after.number == 2 and not (settings.next or settings.parameter):
                advice = "set `page`, `offset` or `cursor` to the parameter that selects a page"
            raise Misfit(
                f"the list ended after {after.seen:,} records, but the API counts {counted}: "
                f"{advice}. If that count is wrong, set `total` to false"
            )

    def _may_be_one_of_many(self, after: Page) -> bool:
        """Whether nothing shows that the only page of a fetch's own list is all of it."""
        is_stated = self._settings.next or after.total is not None or self._signs.says_no_link()
        is_own = self._page.copied is None and not self._settings.cursor
        return is_own and bool(self._found.records) and not is_stated

    def _dead_end(self) -> str:
        if self._settings.page or self._settings.offset:
            return "the reply also says that the list has ended"
        return f"the reply has nothing at {self._settings.next or 'any usual place for a link'}"

    def _more(self) -> Sign | None:
        if not (source := self._settings.has_more):
            return self._signs.more() if source is None else None
        if (said := as_flag(self._answer.read(source))) is None:
            raise Misfit(f"the reply has no true or false at {source}, for `has_more`")
        return Sign(source, said)

    def _stated_total(self) -> int | None:
        stated = None if self._found.is_single else self._total(loosely=True)
        return stated and stated.value

    def _total(self, loosely: bool) -> Sign | None:
        if (source := self._settings.total) is None:
            if (total := self._signs.total()) or not loosely:
                return total
            loose = self._signs.loose_total()
            # One that equals the page's own length may count only that, and would hide a real cap.
            return loose if loose and loose.value != len(self._found.records) else None
        count = as_count(self._answer.read(source)) if source else None
        if source and count is None and self._page.number == 1:
            raise Misfit(f"the reply has no whole number at {source}, for `total`")
        return None if count is None else Sign(source or "", count)

    def _starts_midway(self) -> bool:
        """Whether the first request already names a later page."""
        query = parse_qs(urlsplit(self._answer.url).query)
        given = {name: each[0] for name, each in query.items() if places.selects_a_page(name)}
        given.pop(self._settings.since_parameter, None)
        if self._asked is not None:
            given["page" if self._settings.page else "offset"] = str(self._asked)
        return any(
            value not in ("", "0", "*") and (value != "1" or "page" not in name.lower())
            for name, value in given.items()
        )


def _unfollowed(way: Sign) -> str:
    if way.source.startswith(HEADER + "Link") or str(way.value).startswith(("http", "/")):
        return f"{way.source} leads to more pages; set `next` to that"
    return (
        f"{way.source} seems to lead to more pages. Set `cursor` to the parameter that takes it, "
        "or `has_more` to false if there are none"
    )
