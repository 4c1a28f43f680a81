"""Outcomes that come over the task queue, and not in their runner's own exchange."""

from collections.abc import Mapping, Sequence
from random import Random

from paceline.config.file import Config
from paceline.jobs.claims import Report
from paceline.jobs.submission import split_lane
from paceline.store.database import Transaction
from paceline.store.jobs.claim import ACTIVE_QUEUES
from paceline.store.jobs.complete import Completer
from paceline.store.jobs.unit_of_work import UnitOfWork
from paceline.store.lanes.lane import Permits


def unrecorded(tx: Transaction, by_lane: Mapping[str, list[Report]]) -> dict[str, list[Report]]:
    """Those that may be news. Most also reached the store directly, and need no lane locked."""
    seqs = [report.job for reports in by_lane.values() for report in reports]
    tokens = {seq: job.progress.token for seq, job in UnitOfWork(tx).load(seqs).items()}

    def is_news(report: Report) -> bool:
        return tokens.get(report.job) == report.token or bool(report.result.reply.retry_after_s)

    return {lane: reports for lane, reports in by_lane.items() if any(map(is_news, reports))}


def record_reports(
    tx: Transaction, lane: str, reports: Sequence[Report], config: Config, rng: Random
) -> None:
    """Whatever their target."""
    with UnitOfWork(tx) as changes:
        for row in changes.lock_lanes([lane]):
            active = changes.track(tx.execute(ACTIVE_QUEUES, {"lane": lane}))
            permits = Permits(tx, row, config.policies.get(split_lane(lane)[0]))
            Completer(changes, permits, active).settle(reports, config, rng)
            permits.save()
