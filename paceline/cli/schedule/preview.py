"""`paceline schedule next`"""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import click

from paceline.cli.words import echo, echo_json, json_option
from paceline.config.file import read_document
from paceline.config.settings import Settings
from paceline.operations import schedules
from paceline.schedules import every, next_runs
from paceline.schedules.when import to_rule


@click.command("next")
@click.argument("expression")
@click.option("--at", multiple=True, help='A time for plain words, such as "4:30 am".')
@click.option("--tz", "--timezone", help="Default: that of paceline.toml, or UTC.")
@click.option("-n", "--count", type=click.IntRange(1, 1000), default=5, show_default=True)
@click.option(
    "--after", type=datetime.fromisoformat, metavar="TIME", help="ISO 8601. Default: now."
)
@click.option(
    "--year-first", is_flag=True, help="Read year month day hour minute [second] weekday."
)
@json_option
def next_(
    expression: str,
    at: tuple[str, ...],
    tz: str | None,
    count: int,
    after: datetime | None,
    year_first: bool,
    as_json: bool,
) -> None:
    """Explain EXPRESSION, and show when it would run.

    \b
      paceline schedule next "30 2 * * *" --tz America/New_York
      paceline schedule next "weekday at 4:30 am"
    """
    zone = tz or str(read_document(Settings.from_env().config_path).get("timezone", "UTC"))
    when = every(expression, at) if at else expression
    explanation = to_rule(when, zone, year_first).explain()
    if after and not after.tzinfo:
        after = after.replace(tzinfo=ZoneInfo(zone))
    runs = next_runs(when, after or datetime.now(UTC), zone, count, year_first=year_first)
    if as_json:
        echo_json(schedules.Preview(explanation, runs))
    else:
        echo("\n".join([explanation, *(f"  {run:%a} {run.isoformat()}" for run in runs)]))
