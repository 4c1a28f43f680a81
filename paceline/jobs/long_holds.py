"""What follows when a lane stays held: its application is told, and its jobs may be given up."""

from typing import Final

from msgspec import Raw

from paceline.jobs import payloads
from paceline.jobs.rules import TargetRules
from paceline.jobs.submission import NewJob, Submission, prepare_or_refuse, split_lane
from paceline.pacing import Pace
from paceline.pacing.hold import Hold

ON_HELD_AFTER_S: Final = 600.0
HELD: Final = "held-"
"""How the id of a job for `on_held` starts."""
GAVE_UP: Final = "its lane was held for too long"


def hopeless_before(pace: Pace, patience_s: float, now: float) -> float | None:
    """If the hold has outlasted `patience_s`, the time before which waiting jobs have no hope.

    Age alone proves nothing, since the account may have been mended while nothing ran. So it takes
    a probe that failed after that time, and a job that came later gets a probe of its own.
    """
    if (hold := pace.hold) is None:
        return None
    if hold.needs_resume:  # No probe is coming.
        return now - patience_s if now >= hold.since + patience_s else None
    # Another key's probe says nothing of a lane that has never failed, which gets its own.
    shared = pace.shared_failed_at if pace.shared_hold and pace.has_failed else 0.0
    failed_at = max(pace.breaker.failed_at, shared)
    return failed_at if failed_at >= hold.since + patience_s else None


def held_job(lane: str, target: str, hold: Hold, told: TargetRules) -> NewJob:
    """The job for `on_held`. Its id is the same for as long as the hold lasts."""
    payload = {
        "lane": lane,
        "target": target,
        "key": split_lane(lane)[1],
        "kind": hold.kind,
        "cause": hold.reason,
        "since": hold.since,
    }
    job_id = f"{HELD}{payloads.digest([lane, target, hold.since])}"
    return prepare_or_refuse(Submission(told.name, Raw(payloads.encode(payload)), job_id), told)
