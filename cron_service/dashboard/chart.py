"""A lane's recent calls as stacked bars, in a box one unit wide per step and 100 high."""

from typing import Final, NamedTuple

from paceline.jobs.status import ACTIVITY_SPAN_S, ACTIVITY_STEP_S, LaneStatus

_STEPS: Final = ACTIVITY_SPAN_S // ACTIVITY_STEP_S
_KINDS: Final = ("accepted", "throttled", "failed")
_HEADROOM: Final = 1.15


class Chart(NamedTuple):
    width: int
    paths: dict[str, str]
    """An SVG path for each kind of call."""
    totals: dict[str, int]
    limit_y: float | None


def chart(lane: LaneStatus, now: float) -> Chart:
    limit = (lane.limit_per_s or 0) * ACTIVITY_STEP_S
    tallest = max(
        (step.accepted + step.rejected + step.failed for step in lane.activity), default=0
    )
    scale = 100 / (max(tallest, limit, 1) * _HEADROOM)
    paths, totals = dict.fromkeys(_KINDS, ""), dict.fromkeys(_KINDS, 0)
    for step in lane.activity:
        x, y = _STEPS - 1 - (int(now) - step.at) // ACTIVITY_STEP_S, 100.0
        for kind, count in zip(_KINDS, (step.accepted, step.rejected, step.failed), strict=True):
            if count:
                height = max(2.0, count * scale)  # One refusal among thousands still shows.
                paths[kind] += f"M{x + 0.12:.2f} {y:.1f}v-{height:.1f}h.76v{height:.1f}z"
                totals[kind] += count
                y -= height
    return Chart(_STEPS, paths, totals, round(100 - limit * scale, 1) if limit else None)
