"""Finds the far end of a list before reading on, so that later changes can be told from the rest.

Pages cannot show what happens behind them, so two kinds of list need to know how they stood:

- One that is read by position and has no total. A record near its end becomes the *landmark*. If
  the reading meets that where it was, nothing has slid on the way. See shifts.py.
- One whose mark is a counter. The mark is the greatest value from before the list is read, so any
  edit during the fetch is above it.

Both searches double their step until they overshoot and then halve it, which takes about twice the
logarithm of the list's pages. They keep no records.
"""

from typing import Final

from msgspec.structs import replace

from paceline.replies.pages import marks, places, shifts
from paceline.replies.pages.edges import Listing
from paceline.replies.pages.marks import Mark
from paceline.replies.pages.page import Landmark, Page, Scout
from paceline.replies.pages.settings import MAX_PAGES

_PAGES_TO_SPARE: Final = 2
"""A landmark may be this far from the end. Looking back over the rest is as cheap as searching."""


def for_landmark(then: Page, last_link: str | None) -> Page:
    """Begins a search from the page before `then`. A link to the last page makes it one call."""
    assert then.behind is not None
    here, parameter = then.number - 1, then.behind.parameter
    scout = Scout(then, start=here, low=here, asked=here + 2 * _PAGES_TO_SPARE)
    last, place = places.place_in(last_link or "", parameter), places.place_of(then, parameter)
    if last is not None and place is not None:
        high = then.number + (last - place) // then.behind.stride
        scout = replace(scout, asked=high - 1, high=high)
        if high - here <= _PAGES_TO_SPARE:
            return then
    return _ask_for_page(scout)


def for_mark(first: Page, values: list[Mark], size: int) -> Page:
    """Begins a search from the values on a list's first page, which is read again afterwards."""
    low = marks.greatest(values)
    # Steps grow only from about the second page's end, so that a short list is not overshot.
    start = (marks.as_number(low) or 0) + _span(values)
    return _ask_since(Scout(first, start=start, low=low, asked=low, size=size))


def after(scout: Scout, listing: Listing, values: list[Mark], goes_on: bool | None) -> Page:
    """The next step of a search, or the page that waits for it.

    `values` are the reply's marks, and `goes_on` is whether it says that more pages follow.
    """
    if scout.then.behind:
        return _after_page(scout, listing, goes_on)
    return _after_since(scout, len(listing.records), values, goes_on)


def after_refusal(scout: Scout) -> Page:
    """Takes a guess that failed as one that went too far."""
    return after(scout, Listing([], None), [], None)


def _after_page(scout: Scout, listing: Listing, goes_on: bool | None) -> Page:
    then, asked = scout.then, int(scout.asked)
    # Some APIs answer with their last or first page for any beyond the end, so neither counts.
    is_full = len(listing.names) == then.longest and goes_on is not False
    if is_full and not (then.landmark and then.landmark.name == listing.names[-1]):
        rank = shifts.rank(asked, then.longest - 1, then.longest, then.tally)
        landmark = Landmark(listing.names[-1], rank)
        scout = replace(scout, then=replace(then, landmark=landmark), low=asked)
    else:
        scout = replace(scout, high=asked)
    guess = _guess(scout, int(scout.low), _PAGES_TO_SPARE)
    if guess is None or guess > MAX_PAGES:
        return scout.then
    return _ask_for_page(replace(scout, asked=guess))


def _after_since(scout: Scout, count: int, values: list[Mark], goes_on: bool | None) -> Page:
    low = marks.greatest([scout.low, *values])
    has_risen, number = low != scout.low, marks.as_number(low)
    if goes_on and not count:  # The API filters each page after cutting it, so nothing is learned.
        return replace(scout.then, is_scouted=True)
    is_last = goes_on is False or (goes_on is None and count != scout.size)
    is_top = is_last if has_risen else not scout.is_guess
    if is_top:
        return replace(scout.then, is_scouted=True, mark=low, is_mark_final=True)
    if not has_risen:
        scout = replace(scout, high=int(scout.asked))
    elif number is not None:
        high = scout.high if count >= scout.size else number
        scout = replace(scout, span=_span(values), high=high)
    guess = None if number is None else _guess(scout, number, scout.span)
    return _ask_since(replace(scout, low=low, asked=type(low)(guess) if guess else low))


def _span(values: list[Mark]) -> int:
    numbers = [number for number in map(marks.as_number, values) if number is not None]
    return max(numbers, default=0) - min(numbers, default=0)


def _guess(scout: Scout, low: int, near: int) -> int | None:
    """None once the end is known to lie within `near` of `low`."""
    if scout.high is None:
        return low + max(0, low - scout.start)
    return (low + scout.high) // 2 if scout.high - low > max(near, 1) else None


def _ask_for_page(scout: Scout) -> Page:
    then = scout.then
    assert then.behind is not None
    parameter, distance = then.behind.parameter, int(scout.asked) - then.number
    page = Page(link=then.link, token=then.token, since=then.since, copied=then.copied, scout=scout)
    place = (places.place_of(then, parameter) or 0) + distance * then.behind.stride
    return places.at_place(replace(page, records=then.records), parameter, place)


def _ask_since(scout: Scout) -> Page:
    return Page(since=scout.asked, records=scout.then.records, scout=scout)
