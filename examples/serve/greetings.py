"""The example's one task."""

import paceline


@paceline.task(group="greeters")
def greet(payload: dict[str, str]) -> str:
    return f"Hello, {payload['name']}"
