"""Decides which pages to ask for again when a list changes while it is read by position.

When a record on an earlier page is deleted or moved, the rest move up, and the first of the next
page is never seen. That shows as a total that has fallen, or, where an offset was set one record
back, as a page that lacks that record. The page before is then read again.

A list with neither sign has each page read again after the next, unless their ids are consecutive.
That would double the calls, so it soon gets a landmark instead, as scouting.py describes. If that
has moved when the reading gets there, the list is read a second time, with every look back.

When a record enters an earlier page, the rest are pushed on, and one of them comes twice. Unless
the total has grown, that record may have left a later page. The list is then read again at the
end, as rounds.py describes.
"""

from typing import Any

from msgspec.structs import replace

from paceline.replies.pages import places
from paceline.replies.pages.edges import EDGE, SLACK, Behind, Listing
from paceline.replies.pages.page import Detour, Landmark, Page
from paceline.replies.pages.rounds import Round
from paceline.replies.pages.tally import Tally


def tally_after(page: Page, listing: Listing, repeats: int) -> Tally | None:
    """The tally with this page, whose first `repeats` records are left out."""
    if not listing.has_own_ids:
        return None
    if page.number == 1:
        return Tally()
    if not (page.tally and page.behind):
        return page.tally
    change = -page.behind.lost(listing.total)
    tally, growth = page.tally if page.overlap else page.tally.with_change(change), max(0, change)
    if repeats:
        return tally.with_push(repeats - page.overlap, growth)
    # Records that were pushed by a page or more, or out of their order, are kept a second time.
    was_pushed = 0 < len(listing.names) <= growth or page.behind.shared_with(listing) > 0
    return tally.with_harmless(growth if was_pushed else 0)


def rank(index: int, tally: Tally | None) -> int:
    """How far down the list a record is, apart from those that have entered behind."""
    return index - (tally.pushed if tally else 0)


def landmark_after(page: Page, listing: Listing, tally: Tally | None) -> Landmark | None:
    """None once this page has the landmark where it was."""
    if (landmark := page.landmark) is None or landmark.name not in listing.names:
        return landmark
    first = (places.place_of(page, landmark.parameter) or 0) * landmark.scale
    is_met = rank(first + listing.names.index(landmark.name), tally) == landmark.rank
    return None if is_met else landmark


def looking_back(
    page: Page, listing: Listing, following: Page, parameter: str, by_offset: bool
) -> Page:
    """Gives the next page what it needs to tell whether the list has moved since this one."""
    overlaps = by_offset and page.overlaps and listing.is_worth_overlapping(page.number == 1)
    if not (overlaps or following.tally or listing.total is not None):
        return following
    behind = Behind.of(listing, page.link, page.token)
    if following.tally and listing.total is None and not (following.landmark or page.is_one_way):
        following = replace(following, top=page.top or listing.names[0])
        behind = replace(
            behind,
            parameter=parameter,
            stride=_stride(page, following, parameter),
            is_full=len(listing.records) == following.longest and not listing.has_room,
            follower=listing.follower,
        )
    if not overlaps:
        return replace(following, behind=behind)
    start = following.token - len(listing.records)
    token = start + SLACK if len(listing.records) >= 2 * SLACK else None
    behind = replace(behind, token=token, is_overlapped=True)
    return replace(following, token=following.token - 1, behind=behind)


def _stride(page: Page, following: Page, parameter: str) -> int:
    """0 if the parameter goes up by more than a page, as an id or a time in its place would."""
    here, there = (places.place_of(each, parameter) for each in (page, following))
    if here is None or there is None:
        return following.seen if there in (following.seen, following.seen + 1) else 1
    stride = there - here
    return stride if 0 < stride <= following.longest else 0


def without_overlap(page: Page) -> Page:
    """Asks for the page again, from the first record that is new."""
    assert page.behind is not None
    token = page.behind.token
    behind = replace(page.behind, token=token and token - SLACK, is_overlapped=False)
    return replace(page, token=page.token + 1, behind=behind, overlaps=False)


def detour(page: Page, listing: Listing, after: Page, then: Page | None) -> Page:
    """Asks for the page before this one again, and goes on with `then`."""
    assert page.behind is not None
    return replace(
        page,
        link=page.behind.link,
        token=page.behind.token,
        detour=Detour(listing.names[:EDGE], then, listing.total),
        tally=after.tally,
        mark=after.mark,
        landmark=after.landmark,
    )


def after_detour(page: Page, listing: Listing) -> tuple[list[Any], Tally | None]:
    """The records that had slid onto the page that was read again. Raises Misfit."""
    assert page.behind is not None and page.detour is not None
    is_lost = not page.behind.shared_with(listing)
    if is_lost and page.behind.is_blind and page.round.number == 1:
        # With no total, nothing tells which way the list has gone. The next round will show.
        return [], page.tally and replace(page.tally, has_lost_track=True)
    gained = page.behind.gained(listing, page.detour.head)
    # An overlap has caught one more. Those that made room will come again, unless they are gone.
    moved = max(0, len(gained) + page.overlap - max(0, page.behind.lost(listing.total)))
    tally = page.tally and page.tally.with_harmless(moved)
    # A record that entered in the meantime has pushed the one that slid off this page again.
    has_grown = (listing.total or 0) > (page.detour.total or 0)
    if tally and not page.overlap and (has_grown or page.behind.was_pushed(listing)):
        tally = tally.with_change(1)
    return gained, tally


def after_looking_back(page: Page, then: Page) -> Page:
    """Counts a detour that nothing had called for, and compares the links on either side of it."""
    if not (page.behind and page.behind.is_blind):
        return then
    link, parameter = then.behind and then.behind.link, page.behind.parameter
    is_signed = bool(link and then.link and not places.are_alike(link, then.link, parameter))
    return replace(then, looks_back=then.looks_back + 1, is_signed=then.is_signed or is_signed)


def one_way(then: Page) -> Page:
    """Goes on with no more looking back."""
    return replace(then, is_one_way=True, behind=then.behind and replace(then.behind, stride=0))


def read_again(page: Page, tally: Tally) -> Page:
    """The first page of another round, in case the one that has ended at `page` missed records."""
    is_in_doubt = page.landmark is not None or tally.has_lost_track
    offered = Round(
        page.round.number + 1,
        missing=tally.pushed,
        at_top=tally.has_unexplained_pushes,
        is_check=is_in_doubt or (tally.has_grown and tally.has_shrunk),
    )
    return Page(since=page.since, copied=page.copied, is_one_way=page.is_one_way, round=offered)
