"""`paceline fetch`: its options. The work is in `fetcher`, which is slow to import."""

from pathlib import Path
from typing import Any

import click

from paceline.base import importing
from paceline.fetching.options import FetchOptions

_NUMBER = click.IntRange(1, 10**9)


output_option = click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, readable=False),
    default="-",
    metavar="FILE",
    help="A .jsonl, .json, .csv, .tsv or .xlsx file. Default: standard output.",
)


@click.command()
@click.argument("source", metavar="URL|TARGET")
@output_option
@click.option("--header", "headers", metavar="'NAME: VALUE'", multiple=True, help="Add a header.")
@click.option("--records", metavar="PATH", help="Where a reply has its records.")
@click.option("--next", metavar="SOURCE", help="Where a reply has the next page's URL or cursor.")
@click.option("--cursor", metavar="PARAM", help="The parameter that takes the cursor.")
@click.option("--page", metavar="PARAM", help="The parameter that takes a page number.")
@click.option("--offset", metavar="PARAM", help="The parameter that takes a count of records.")
@click.option("--each", metavar="URL|TARGET", help="Fetch each record's children, and write those.")
@click.option(
    "--copy",
    "copies",
    metavar="NAME=PATH",
    multiple=True,
    help="With --each: copy a record's field into its children.",
)
@click.option("--since", metavar="PARAM=SOURCE", help="Start from the last complete fetch's mark.")
@click.option("--has-more", metavar="SOURCE|false", help="Where a reply says that pages follow.")
@click.option("--total", metavar="SOURCE|false", help="Where a reply counts the list's records.")
@click.option("--max-pages", metavar="N", type=_NUMBER, help="Fail if a list has more pages.")
@click.option("--again", is_flag=True, help="Drop an unfinished fetch, and start it over.")
@click.option("--full", is_flag=True, help="The same, and forget the mark of --since.")
@click.option("--data", metavar="JSON", help="The request's body, or a target's payload.")
@click.option("--method", metavar="M", help="Default: GET, or POST with --data.")
@click.option("--key", metavar="KEY", help="The account whose lane and credentials to use.")
@click.option("--limit", "limits", metavar="RATE", multiple=True, help="Such as 100/minute.")
@click.option("--quota", metavar="NAME", help="With a URL: share this quota.")
@click.option("--concurrency", metavar="N", type=_NUMBER, help="The most calls in flight.")
@click.option(
    "--success-status",
    "success_statuses",
    metavar="N",
    type=click.IntRange(300, 599),
    multiple=True,
    help="Take this status as a list with no records, such as a deleted parent's 404.",
)
@click.pass_context
def fetch(context: click.Context, /, **given: Any) -> None:
    """Write every record of a paged API to a file, as fast as the API allows.

    Links and the list of records are inferred. A PATH is a field's path in the reply, such as
    data.0.id, and a SOURCE is a PATH or header:NAME. The same command again resumes a fetch that
    did not finish. Exits 0 once the whole file is written, 1 if it was not, and 2 for bad input.
    """
    with importing.for_life():
        from paceline.cli.fetch.fetcher import Fetcher

    context.exit(Fetcher(FetchOptions(**given)).fetch())
