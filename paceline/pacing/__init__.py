"""Decides when a lane may call its API. Pure: no clock, randomness or I/O. See docs/pacing.md.

Start at `pace.py`. These words are used throughout:

- permit: the right to make one call. Its serial number orders it among the lane's calls.
- line: a lane's waiting jobs, in the order in which they would start.
- throttle: a reply that turns a call away for going too fast, such as a 429.
- fault: a failure that is worth retrying, such as a 500 or a timeout.
- probe: a single call that a stopped lane makes to see whether the API works again.
- witness: a job from elsewhere in the line, tried to see whether a failure hits every job.
- `opens_at`: the earliest time at which some calls may start. 0 is now, and `ON_REPLY` is not
  before a call in flight has been answered.
"""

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
