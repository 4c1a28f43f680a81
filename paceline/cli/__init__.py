"""The `paceline` command. Each subcommand's module is imported only when it is run."""

import signal
from importlib import import_module
from typing import Any, Final

import click

from paceline.base import importing
from paceline.base.errors import PacelineError, Unavailable

COMMANDS: Final = {
    "demo": ("demo", "Watch a burst of jobs pass through a rate-limited API."),
    "send": ("send.command", "Send each record of a file to an API."),
    "fetch": ("fetch.command", "Write every record of a paged API to a file."),
    "run": ("run", "Run a Python program, and pace its calls to some hosts."),
    "init": ("init", "Write a commented paceline.toml."),
    "up": ("up", "Run the whole pipeline on this machine."),
    "serve": ("serve", "Run the engine, REST API and dashboard as a server."),
    "check": ("check", "Check the configuration, tasks, secrets and store."),
    "status": ("lanes", "Show each lane's backlog, pace and limit."),
    "jobs": ("jobs", "List jobs."),
    "show": ("jobs", "Show a job with every call made for it."),
    "runs": ("runs", "List, resume and cancel the sends of files."),
    "results": ("results", "Write a run's results, in input order."),
    "records": ("fetch.records", "Write the records of a fetch that has run."),
    "replay": ("jobs", "Put dead jobs back in line."),
    "cancel": ("jobs", "Cancel jobs."),
    "erase": ("erase", "Erase all that is kept of one key."),
    "pause": ("lanes", "Stop a lane's calls, keeping its jobs."),
    "resume": ("lanes", "Resume a paused or held lane."),
    "limit": ("lanes", "Change a lane's limit while it runs."),
    "schedule": ("schedule", "List, try, change and export schedules."),
    "worker": ("worker", "Run a group's tasks."),
    "workers": ("worker", "Show groups, their workers and what each is running."),
    "submit": ("jobs", "Submit one job."),
    "token": ("token", "Create, list and revoke tokens."),
}
"""Name: the module that defines it, and its line in the help."""

INTERRUPTED: Final = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        with importing.for_life():
            module = import_module(f"{__name__}.{COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        # Both raise KeyboardInterrupt, so that clean-up runs, even if the shell ignored them.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except PacelineError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(1 if isinstance(error, Unavailable) else 2)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="paceline")
def main() -> None:
    """Deliver every job to a rate-limited API, as fast as the API allows."""
