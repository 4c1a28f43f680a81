"""Has lanes take turns at a host whose shared ramp is full.

A lane in line does not keep asking the store, so thousands of them cost nothing. It is still due
there within a few seconds, so it is woken again if this runner dies, and other runners get to try.
"""

import math
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from itertools import chain, count, zip_longest
from typing import Final, NamedTuple

from paceline.jobs.claims import ClaimResponse
from paceline.jobs.submission import split_lane

_ASK_AGAIN_S: Final = 0.25


class _Place(NamedTuple):
    rank: float
    arrival: int
    lane: str


class _Line:
    def __init__(self) -> None:
        self.places: list[_Place] = []
        """In order. Keys that have never called have rank 0, and so come first."""
        self.new_is_next = True
        self.room = 0
        """The host's likely room: what the last claim left, and the calls that have since ended."""
        self.ask_at = 0.0
        """When to try a lane anyway, since other runners' calls end too."""
        self.called: set[str] = set()
        self.has_spare = False
        """There is room for the whole line and more."""

    def front(self, most: int) -> list[str]:
        """Takes new keys and others by turns, so that neither kind waits for a crowd."""
        new = bisect_right(self.places, 0.0, key=lambda place: place.rank)
        kinds = self.places[: min(new, most)], self.places[new : new + most]
        by_turns = chain.from_iterable(zip_longest(*(kinds if self.new_is_next else kinds[::-1])))
        return [place.lane for place in by_turns if place][:most]


class HostLines:
    """One loop's lines, one for each host. `now` and `due_at` are monotonic."""

    def __init__(self) -> None:
        self._by_host: defaultdict[str, _Line] = defaultdict(_Line)
        self._by_quota: dict[str, _Line] = {}
        """For the host that a quota's keys last called."""
        self._waiting: dict[str, tuple[_Line, _Place]] = {}
        self._arrivals = count()

    def __contains__(self, lane: str) -> bool:
        return lane in self._waiting

    @property
    def due_at(self) -> float:
        """When a lane's turn comes, if no reply comes first. Infinite if none is in line."""
        waiting = (line for line in self._by_host.values() if line.places)
        return min((0.0 if line.room else line.ask_at for line in waiting), default=math.inf)

    def call_up(self, most: int, now: float) -> list[str]:
        """Returns the lanes whose turn has come. They keep their places until `note` or `drop`."""
        called: list[str] = []
        for line in self._by_host.values():
            turns = min(max(line.room, now >= line.ask_at), most - len(called))
            called += (front := line.front(turns))
            line.called, line.has_spare = set(front), line.room > len(line.places)
        return called

    def may_call(self, lane: str) -> bool:
        """False if the lane would take room that those in line are waiting for."""
        line = self._line(lane)
        return line is None or not line.places or line.has_spare or lane in line.called

    def note(self, lane: str, response: ClaimResponse, now: float) -> None:
        """A lane that the host had no room for waits in line. Getting a call costs its place."""
        host = response.host
        if response.claims and lane in self._waiting:
            served, place = self._waiting[lane]
            served.new_is_next = place.rank > 0
        if response.claims or not (host and host.turned_away):
            self.drop(lane)
        if host:
            line = self._by_host[host.name]
            self._by_quota[split_lane(lane)[0]], line.room = line, host.room
            if host.turned_away:
                if lane not in self._waiting:
                    insort(line.places, place := _Place(host.rank, next(self._arrivals), lane))
                    self._waiting[lane] = line, place
                line, _ = self._waiting[lane]
                line.room, line.ask_at = 0, now + _ASK_AGAIN_S

    def note_end_of_call(self, lane: str) -> None:
        if line := self._line(lane):
            line.room += 1

    def drop(self, lane: str) -> None:
        if lane in self._waiting:
            line, place = self._waiting.pop(lane)
            del line.places[bisect_left(line.places, place)]

    def _line(self, lane: str) -> _Line | None:
        if lane in self._waiting:
            return self._waiting[lane][0]
        quota, key = split_lane(lane)
        return self._by_quota.get(quota) if key else None
