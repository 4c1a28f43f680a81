"""`paceline schedule run`"""

from functools import partial

import click
import msgspec

from paceline.cli.schedule.shared import open_schedules
from paceline.cli.words import echo, echo_json, json_option
from paceline.config.settings import Settings
from paceline.operations import jobs, schedules
from paceline.operations.operation import Backend
from paceline.scheduler import by_hand
from paceline.schedules.firings import ACTIVE, FiringState
from paceline.store.schedules.views import ScheduleRun


@click.command()
@click.argument("name")
@click.option("--no-wait", is_flag=True, help="Record the run and return.")
@click.option("--if-due", is_flag=True, help="For crontab: only this minute's run, and only once.")
@json_option
def run(name: str, no_wait: bool, if_due: bool, as_json: bool) -> None:
    """Fire NAME now, and print its response. With nothing running, this process runs it.

    Exits 1 if the run fails or a dependency does, or if it is skipped without --if-due.
    """
    settings, backend = Settings.from_env(), open_schedules(create=True)
    schedules.show_schedule(backend, name)
    fire = partial(schedules.tick_schedule if if_due else schedules.run_schedule, backend, name)

    def tell(cause: str) -> None:
        if not if_due:
            echo(f"Waiting: {cause}", err=True)

    before = by_hand.job_counts(backend)
    fired = fire() if no_wait else by_hand.run_to_end(settings, backend, name, fire, tell)
    if as_json:
        echo_json(fired)
    elif fired:
        _report(backend, fired, quiet=if_due)
    if no_wait and not (
        by_hand.has_dispatcher(settings, backend) or by_hand.has_scheduler(backend)
    ):
        echo("Nothing is running here, so it waits for: paceline up", err=True)
    if fired and not no_wait and (left := by_hand.left_waiting(settings, backend, before)):
        total, each = sum(left.values()), ", ".join(f"{n:,} for {to}" for to, n in left.items())
        echo(f"{total:,} {'job is' if total == 1 else 'jobs are'} left waiting: {each}.", err=True)
        echo("This command runs only the schedule. To deliver the rest, run: paceline up", err=True)
    excused = fired and if_due and fired.state is FiringState.SKIPPED
    if fired and not excused and fired.state not in (FiringState.SUCCEEDED, *ACTIVE):
        click.get_current_context().exit(1)


def _report(backend: Backend, run: ScheduleRun, quiet: bool) -> None:
    if run.job_id and run.finished_at:
        job = jobs.show_job(backend, run.job_id, run.target).job
        response = msgspec.json.decode(msgspec.json.encode(job.response))
        if isinstance(response, dict) and response.keys() >= {"stdout", "stderr"}:
            for stream in ("stdout", "stderr"):
                if response[stream]:
                    echo(str(response[stream]).removesuffix("\n"), err=stream == "stderr")
        elif isinstance(response, str):
            echo(response)
        elif response is not None:
            echo_json(job.response)
    if not (quiet and run.state is FiringState.SUCCEEDED):
        cause = f": {run.cause}" if run.cause else ""
        echo(f"{run.job_id or run.schedule} {run.state}{cause}", err=True)
