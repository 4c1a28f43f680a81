"""What needs a person's attention, in the words that the CLI and the dashboard share."""

import shlex

from paceline.base.durations import format_duration
from paceline.jobs.status import Status


def notices(
    status: Status, local: bool, stopped: bool = False, embedded: bool = False
) -> list[str]:
    """Returns a sentence for each thing that needs attention.

    `stopped` is for a caller who knows that the dispatcher has gone, before the store does.

    `embedded` says that a Scheduler is running, which needs no dispatcher.
    """
    found = []
    shared = status.counts.unfinished - sum(status.private_runs.values())
    if shared and not embedded and (stopped or status.stalled):
        seen_at = status.dispatcher_seen_at
        since = f"for {format_duration(round(status.now - seen_at))}" if seen_at else "yet"
        advice = "Start `paceline up`." if local else "Check the service's cron jobs and logs."
        found.append(
            f"Nothing is running to deliver {plural(shared, 'job')}: "
            f"no dispatcher has been seen {since}. {advice}"
        )
    found += [
        f"Nothing can deliver {plural(count, 'job')} for {name}: no such target is defined. "
        f"Restore it, or use `paceline cancel --target {shlex.quote(name)}`."
        for name, count in status.unknown_targets.items()
    ]
    found += [
        f"The schedule {name} cannot run: its target {target} is not defined. "
        f"Restore that, or use `paceline schedule remove {shlex.quote(name)}`."
        for name, target in status.stranded_schedules.items()
    ]
    found += [
        f"Run {run} was interrupted with {plural(status.private_runs[run], 'job')} left. "
        f"Continue it with `paceline runs resume {run}`."
        for run in status.interrupted_runs
    ]
    found += [
        f"{plural(count, 'message')} waiting up to 15 minutes for a new deployment: {reason}"
        for reason, count in status.parked.items()
    ]
    return found


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
