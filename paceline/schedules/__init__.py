"""When things are due, and turning each due instant into a job. Pure. See docs/schedules.md.

A rule (`rules.py`) yields instants, in whole epoch seconds. The planner (`planner.py`) makes a
firing of each: one run of the schedule, which `runs.py` follows to its end.
"""

from paceline.schedules.when import Every, every, next_runs

__all__ = ["Every", "every", "next_runs"]
