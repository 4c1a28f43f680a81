"""The names of the topics and subscriptions. deploy/ creates the same ones on GCP."""

from typing import Final

JOBS: Final = "paceline-jobs"
WAKE_UPS: Final = "paceline-wake-ups"
"""Apart from JOBS, since Pub/Sub slows a whole subscription when a burst on it is refused."""
TASK_QUEUE: Final = "paceline-task-queue"
DEAD_LETTERS: Final = "paceline-dead-letters"
"""Where Pub/Sub puts messages that the function could not take."""

# Each topic has one subscription, of the same name.
TOPICS: Final = (JOBS, WAKE_UPS, TASK_QUEUE, DEAD_LETTERS)
PUSHED: Final = (JOBS, WAKE_UPS)
"""The subscriptions that push to the function."""


def wake_up_topic(group: str | None) -> str:
    """Where wake-ups for a group's lanes go. Those for lanes of no group go to the function."""
    return f"paceline-group-{group}" if group else WAKE_UPS
