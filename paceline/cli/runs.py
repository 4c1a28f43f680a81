"""`paceline runs`"""

from pathlib import Path
from typing import Any

import click

from paceline.base.errors import InputError
from paceline.cli.backend import open_backend
from paceline.cli.send.command import delivery_options
from paceline.cli.send.sender import Sender
from paceline.cli.words import echo, echo_json, echo_table, json_option, local_time, plural
from paceline.jobs.fetches import FETCH_COMMAND
from paceline.jobs.runs import Run, RunState
from paceline.operations import runs as operations
from paceline.operations.operation import Backend
from paceline.operations.run_figures import figures
from paceline.sending.command import recall


@click.group(invoke_without_command=True)
@click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True)
@json_option
@click.pass_context
def runs(context: click.Context, limit: int, as_json: bool) -> None:
    """List the sends of files, newest first. Or resume, cancel or delete one."""
    if context.invoked_subcommand:
        return
    backend = open_backend()
    found = operations.list_runs(backend, limit)
    if as_json:
        echo_json(found)
    elif found:
        header = ("RUN", "STARTED", "STATE", "ROWS", "DONE", "FAILED", "LEFT", "FILE", "TARGET")
        echo_table(header, (_row(backend, run) for run in found))
        sends = (run for run in found if run.command != FETCH_COMMAND)
        if stopped := next((run for run in sends if run.state is RunState.INTERRUPTED), None):
            echo(f"\nAn interrupted run continues when asked: paceline runs resume {stopped.id}")
    else:
        echo("No runs yet. `paceline send` starts one.")


@runs.command()
@click.argument("run")
@click.option("--to", "url", metavar="URL", help="The URL that it was sent to, which is not kept.")
@delivery_options
@click.pass_context
def resume(context: click.Context, /, run: str, url: str | None, **given: Any) -> None:
    """Continue RUN with the options that it was sent with."""
    found = operations.get_run(open_backend(), run)
    if found.command == FETCH_COMMAND:
        raise InputError(f"run {run} is a fetch; its own `paceline fetch` command resumes it")
    context.exit(Sender(recall(found, url, **given)).resume(found))


@runs.command()
@click.argument("run")
def cancel(run: str) -> None:
    """Cancel what is left of RUN. Sending its file again starts a new run of those rows."""
    echo(f"Cancelled {plural(operations.cancel_run(open_backend(), run), 'job')}.")


@runs.command()
@click.argument("run")
def delete(run: str) -> None:
    """Delete RUN, with its payloads, replies and dead letters.

    Its delivered rows are still recognised, and are sent again only with `send --again`.
    """
    echo(f"Deleted run {run}, with {plural(operations.delete_run(open_backend(), run), 'row')}.")


def _row(backend: Backend, run: Run) -> tuple[object, ...]:
    state, counts, left = figures(backend, run)
    numbers = [f"{count:,}" for count in (run.total, counts.succeeded, counts.dead, left)]
    noun = "child job" if run.command == FETCH_COMMAND else "callback"
    for column, callbacks in ((2, run.callbacks.dead), (3, run.callbacks.unfinished)):
        numbers[column] += f" + {plural(callbacks, noun)}" if callbacks else ""
    file = Path(run.source).name
    return run.id, local_time(run.created_at), state, *numbers, file, run.target
