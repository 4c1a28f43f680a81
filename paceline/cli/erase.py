"""`paceline erase`"""

import sys

import click

from paceline.cli.backend import open_backend
from paceline.cli.words import echo, echo_json, json_option, plural
from paceline.operations.keys import erase_key


@click.command()
@click.option("--key", required=True, help="The key, such as a tenant's name.")
@click.option("--yes", is_flag=True, help="Do not ask first. Only a terminal is asked.")
@json_option
def erase(key: str, yes: bool, as_json: bool) -> None:
    """Erase all that is kept of one key: jobs, replies, callbacks, schedules, alerts and lanes."""
    if sys.stdin.isatty() and not yes:
        click.confirm(f"Erase everything of {key!r}? This cannot be undone.", abort=True, err=True)
    erased = erase_key(open_backend(), key)
    if as_json:
        echo_json(erased)
        return
    counts = {
        "job": erased.jobs,
        "lane": erased.lanes,
        "schedule": erased.schedules,
        "token": erased.tokens,
    }
    found = ", ".join(plural(count, noun) for noun, count in counts.items() if count)
    echo(f"Erased {key}: {found}." if found else f"Nothing was kept of {key}.")
    for name, where in erased.still_defined.items():
        echo(f"The schedule {name} is defined {where}. Remove it there, or it returns.", err=True)
