"""Decides when a lane may call its API. Pure: no clock, randomness or I/O. See docs/pacing.md."""

from paceline.pacing.blame import Blame, Verdict
from paceline.pacing.hold import Hold
from paceline.pacing.ledger import Ledger
from paceline.pacing.pace import Pace
from paceline.pacing.permits import Backlog, Forecast, Observation, Permit, Strikes
from paceline.pacing.policy import Cost, Limit, Policy, parse_limits

__all__ = [
    "Backlog",
    "Blame",
    "Cost",
    "Forecast",
    "Hold",
    "Ledger",
    "Limit",
    "Observation",
    "Pace",
    "Permit",
    "Policy",
    "Strikes",
    "Verdict",
    "parse_limits",
]
