"""What happens to a waiting job when an equal lookup makes the call for it."""

from msgspec.structs import replace

from paceline.jobs.lifecycle import JobState


def delay(job: JobState, until: float) -> JobState:
    """The job keeps its place, and lets others pass until then."""
    return replace(job, wake_at=until)


def share_reply(job: JobState, leader: JobState, now: float) -> JobState:
    """The job ends as its leader has, with that one's reply as its last call."""
    job = replace(job, status=leader.status, cause=leader.cause, detail=leader.detail)
    return replace(job, state=leader.state, calls=job.calls + 1, wake_at=None, finished_at=now)
