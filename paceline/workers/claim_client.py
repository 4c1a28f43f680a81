"""Carries a runner's exchanges to the service."""

import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Final

from msgspec.structs import replace

from paceline.base.errors import PacelineError, Unavailable
from paceline.jobs.claims import ClaimRequest, ClaimResponse, Report
from paceline.operations.operation import Backend
from paceline.operations.workers import work
from paceline.workers.share import Share

_MOST_REPORTED_BYTES: Final = 15_000_000
"""Keeps a request within the service's limit, once its bodies are in base64."""
_ASK_AGAIN_S: Final = 0.25


class ClaimClient:
    def __init__(self, service: Backend, group: str, worker: str, tasks: Iterable[str]) -> None:
        self.has_peers = False
        self._work = partial(work, service, group, worker, tuple(tasks))
        self._shares: dict[str, Share] = {}

    def note_turns(self, lanes: Iterable[str]) -> None:
        for lane in lanes:
            if share := self._shares.get(lane):
                share.has_turn = True

    def pass_on(self, lane: str) -> None:
        """Has a turn that this worker cannot use go out again."""
        self._work(lane, invite=True)

    def exchange(self, request: ClaimRequest) -> ClaimResponse:
        lane, finished, free = request.lane, len(request.reports), request.slots
        share = self._shares.get(lane) or Share()
        slots = min(free, share.slots(finished, time.monotonic())) if self.has_peers else free
        # While a full worker only replaces its calls, the dispatcher's own pace will do.
        invite = slots != finished or (slots < free and share.left_at is None)
        try:
            *earlier, last = _in_parcels(request.reports)
            for parcel in earlier:
                self._work(lane, parcel)
            grant = self._work(lane, last, request.renew, slots, invite)
        except PacelineError as error:
            # Even a refused token may be put right, so the runner keeps its outcomes and retries.
            raise Unavailable(str(error)) from None
        left_some = slots < free and grant.wait_s == 0
        share.note(finished, len(grant.claims), left_some, time.monotonic())
        if share.held > 0:
            self._shares[lane] = share
        else:
            self._shares.pop(lane, None)
        return replace(grant, wait_s=_ASK_AGAIN_S) if left_some and share.held else grant


def _in_parcels(reports: Sequence[Report]) -> Iterator[tuple[Report, ...]]:
    """At least one, which may be empty."""
    start = size = 0
    for end, report in enumerate(reports):
        if (size := size + len(report.result.body)) > _MOST_REPORTED_BYTES:
            yield tuple(reports[start:end])
            start, size = end, len(report.result.body)
    yield tuple(reports[start:])
