"""`paceline schedule`"""

import click

from paceline.cli.schedule.changes import add, change, pause, remove, resume
from paceline.cli.schedule.crontab import crontab
from paceline.cli.schedule.listing import history, list_
from paceline.cli.schedule.preview import next_
from paceline.cli.schedule.run import run


@click.group(commands=[list_, history, next_, run, add, change, remove, pause, resume, crontab])
def schedule() -> None:
    """List, try, change and export schedules."""
