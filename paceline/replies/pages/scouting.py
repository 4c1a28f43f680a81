"""Finds the far end of a list before reading on, so that later changes can be told from the rest.

Pages cannot show what happens behind them, so two kinds of list need to know how they stood:

- One that is read by position and has no total. A record near its end becomes the *landmark*. If
  the reading meets that where it was, nothing has slid on the way. See shifts.py.
- One whose mark is a counter. The mark is the greatest value from before the list is read, so any
  edit during the fetch is above it.

Both searches lengthen their step until they overshoot and then halve it, which takes about twice
the logarithm of the list's pages. They keep no records.
"""

from typing import Final

from msgspec.structs import replace

from paceline.replies.pages import marks, places, shifts
from paceline.replies.pages.edges import Listing
from paceline.replies.pages.marks import Mark
from paceline.replies.pages.page import Landmark, Page, Scout
from paceline.replies.pages.settings import MAX_PAGES

_LOOKS_BEFORE_GUESSING: Final = 2
"""A short list, or one with a single gap in its ids, needs no landmark."""
_PAGES_TO_SPARE: Final = 5
"""A landmark may be this far from the end. Looking back over the rest is as cheap as searching."""


def for_landmark(then: Page, gaps: float, last_link: str | None, pages_left: int | None) -> Page:
    """Begins a search if that should save calls, and otherwise returns `then`.

    `gaps` is the share of pages that may need a look back, and `pages_left` includes `then`.
    """
    behind = then.behind
    if not (behind and behind.is_blind) or then.detour or then.probing or then.round.number > 1:
        return then
    if then.landmark or (start := places.place_of(then, behind.parameter)) is None:
        return then
    stride, last = behind.stride, places.place_in(last_link or "", behind.parameter)
    # Where few pages need a look back, it takes a longer step to save one.
    span = stride * max(1, (then.number - 2) // max(1, then.looks_back))
    waiting = replace(then, searches=then.searches + 1)
    scout = Scout(waiting, start, low=start, asked=start + _PAGES_TO_SPARE * span, span=span)
    # The second link is the first that can show whether links are signed.
    may_edit = not (then.is_signed or (then.link and not then.looks_back))
    if last is None and pages_left and stride == 1:
        last, last_link = start + pages_left - 1, None
    if last is not None and not then.searches:
        if (last - start) * gaps <= stride or not (last_link or may_edit):
            return then
        page = _ask_for_page(replace(scout, asked=last, high=last))
        return replace(page, link=last_link) if last_link and then.link else page
    # A passing fault can end a search early, so a list that goes on and on gets another.
    is_due = then.looks_back >= _LOOKS_BEFORE_GUESSING * 8**then.searches
    return _ask_for_page(scout) if is_due and may_edit else then


def for_mark(first: Page, values: list[Mark]) -> Page:
    """Begins a search from the values on a list's first page, which is read again afterwards."""
    low, span = marks.greatest(values), _span(values)
    # Steps grow only from about the second page's end, so that a short list is not overshot.
    return _ask_since(Scout(first, (marks.as_number(low) or 0) + span, low, low, span))


def after(scout: Scout, listing: Listing, values: list[Mark], goes_on: bool | None) -> Page:
    """The next step of a search, or the page that waits for it.

    `values` are the reply's marks, and `goes_on` is whether it says that more pages follow.
    """
    if scout.then.behind:
        return _after_page(scout, listing, goes_on)
    return _after_since(scout, len(listing.records), values, goes_on)


def after_refusal(scout: Scout) -> Page:
    """Takes a guess that failed as one that went too far. Any other refusal ends the search."""
    return after(scout, Listing([], None), [], None) if scout.is_guess else scout.then


def _after_page(scout: Scout, listing: Listing, goes_on: bool | None) -> Page:
    then, asked, name = scout.then, int(scout.asked), next(iter(listing.names), None)
    assert then.behind is not None
    is_stated = asked == scout.high
    # Some APIs answer with their first or last page for any beyond the end, so neither counts.
    is_stray = name in (then.top, then.landmark and then.landmark.name)
    is_found = name and not is_stray and (is_stated or goes_on is not False)
    if name and is_found:
        scale = then.longest if then.behind.stride == 1 else 1
        rank = shifts.rank(asked * scale, then.tally)
        then = replace(then, landmark=Landmark(name, rank, then.behind.parameter, scale))
        scout = replace(scout, then=then, low=asked)
    if not is_found or (goes_on is None and len(listing.names) < then.longest):
        scout = replace(scout, high=asked)
    low, high = int(scout.low), scout.high
    if low > MAX_PAGES * scout.span or (high and high - low <= _PAGES_TO_SPARE * scout.span):
        return then
    step = 2 * (low - scout.start) if high is None else (high - low) // scout.span // 2 * scout.span
    return _ask_for_page(replace(scout, asked=low + step))


def _after_since(scout: Scout, count: int, values: list[Mark], goes_on: bool | None) -> Page:
    low, is_full = marks.greatest([scout.low, *values]), count == scout.then.longest
    has_risen, number = low != scout.low, marks.as_number(low)
    is_last = not (is_full if goes_on is None else goes_on)
    if is_last and (has_risen or not scout.is_guess):
        return replace(scout.then, mark=low, is_mark_final=True)
    # The API filters each page after cutting it, or ignores the parameter.
    if not is_last and (not values or marks.any_before(scout.low, values)):
        return scout.then
    if not has_risen and not scout.is_guess:  # The API includes the mark, which fills a page.
        if number is None:
            return scout.then
        if scout.high == number + 1:
            return replace(scout.then, mark=low, is_mark_final=True)
        return _ask_since(replace(scout, asked=marks.with_number(low, number + 1)))
    if has_risen:
        high = scout.high if count >= scout.then.longest else number
        scout = replace(scout, low=low, span=_span(values), high=high)
    else:
        scout = replace(scout, high=marks.as_number(scout.asked))
    step = 0
    if number is not None and scout.high is None:
        step = number - scout.start
    elif number is not None and scout.high is not None and scout.high - number > scout.span:
        step = (scout.high - number) // 2
    asked = marks.with_number(low, number + step) if number is not None and step > 0 else low
    return _ask_since(replace(scout, asked=asked))


def _span(values: list[Mark]) -> int:
    numbers = [number for number in map(marks.as_number, values) if number is not None]
    return max(numbers, default=0) - min(numbers, default=0)


def _ask_for_page(scout: Scout) -> Page:
    then = scout.then
    assert then.behind is not None
    page = Page(link=then.link, token=then.token, since=then.since, copied=then.copied, scout=scout)
    page = replace(page, records=then.records)
    return places.at_place(page, then.behind.parameter, int(scout.asked))


def _ask_since(scout: Scout) -> Page:
    return Page(since=scout.asked, records=scout.then.records, scout=scout)
