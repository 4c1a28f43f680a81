"""`paceline send`: its options. The work is in `sender`, which is slow to import."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from paceline.base import importing
from paceline.files.options import FORMATS, HIDDEN_ROWS
from paceline.sending.options import Options

F = TypeVar("F", bound=Callable[..., Any])
_NUMBER = click.IntRange(1, 10**9)
_PATH = click.Path(path_type=Path, readable=False)


def _option(
    name: str, metavar: str | None, help: str, *field: str, **more: Any
) -> Callable[[F], F]:
    kind: dict[str, Any] = {"metavar": metavar} if metavar else {"is_flag": True}
    return click.option(f"--{name}", *field, help=help, **kind, **more)


def _choice(name: str, choices: tuple[str, ...], help: str) -> Callable[[F], F]:
    return click.option(f"--{name}", type=click.Choice(choices), help=help)


def delivery_options(command: F) -> F:
    """Adds the options that `send` shares with `paceline runs resume`."""
    for option in reversed(
        (
            _option("results", "FILE", "Write each outcome: .jsonl, .csv or .xlsx.", type=_PATH),
            _option(
                "pick",
                "NAME=PATH",
                "A column from the reply: a path, or header:NAME.",
                "picks",
                multiple=True,
            ),
            _option("failed", "FILE", "Write the failed rows, to correct and send.", type=_PATH),
            _option("header", "'NAME: VALUE'", "Add a header.", "headers", multiple=True),
            _option("budget", "AMOUNT", "The most the run may spend: '2M tokens', '$5' or none."),
            _option("no-wait", None, "Record the jobs and return."),
            _option("retry-failed", None, "Put the run's failed and cancelled jobs back in line."),
            _option("retry-uncertain", None, "The same, with the held jobs that may have run."),
            _option("retry-out-of-order", None, "The same, with those that later rows passed."),
            _option("keep-going", None, "Do not stop when jobs all fail for one cause."),
            _option("only-new", None, "Skip rows already sent, though the target has changed."),
        )
    ):
        command = option(command)
    return command


@click.command()
@click.argument("file", type=_PATH)
@_option("to", "TARGET|URL", "A target in paceline.toml, or a URL.", required=True)
@_option("dry-run", None, "Check the file and show the first requests. Send nothing.")
@_option("first", "N", "Send only the first N records, which a full run then skips.", type=_NUMBER)
@delivery_options
@_option("skip-invalid", None, "Send the valid rows, and count the others as failed.")
@_choice("duplicates", ("first", "last"), "Which to send of the rows that share an --id.")
@_option("again", None, "Also send the records that were already sent.")
@_option("replace", None, "Cancel the waiting rows of an earlier version that FILE lacks.")
@_option("add", None, "Keep the waiting rows of an earlier version that FILE lacks.")
@_option("method", "M", "Default: POST.")
@_option("limit", "RATE", "Such as 100/minute or 50/4s.", "limits", multiple=True)
@_option("replace-limits", None, "Drop the target's limits that --limit does not name.")
@_option("quota", "NAME", "With --to URL: share this quota with its jobs and live calls.")
@_option("concurrency", "N", "The most calls in flight.", type=_NUMBER)
@_option("id", "FIELD", "The field that identifies a record.", "id_field")
@_option("key", "FIELD", "Give each of its values its own lane.", "key_field")
@_option("order-by", "FIELD", "Send records that share its value in order.", "order_field")
@_option("priority", "N", "Higher goes first. Default: 0.", type=int)
@_choice("blanks", ("omit", "send"), "What to do with blank cells. Default: omit.")
@_choice("if-uncertain", ("repeat", "hold"), "For a job that may have run. Default: repeat.")
@_option(
    "success-status",
    "N",
    "Count this status as success, such as a form's 302.",
    "success_statuses",
    type=click.IntRange(300, 599),
    multiple=True,
)
@_choice("format", FORMATS, "Default: going by the file's name and content.")
@_option("encoding", "NAME", "Such as cp1250. Default: UTF-8, UTF-16 or Windows-1252.")
@_option("delimiter", "CHAR", "What separates cells, such as ';' or tab.")
@_option("no-quotes", None, "Quotes in cells are ordinary text.")
@_option("sheet", "NAME", "The workbook's sheet to send.")
@_choice("hidden-rows", HIDDEN_ROWS, "What to do with a workbook's hidden rows.")
@_option("header-row", "N", "The line that names the columns.", type=_NUMBER)
@_option("first-row", "N", "The line of the first record.", type=_NUMBER)
@_option("last-row", "N", "The last line to read, if a footer follows.", type=_NUMBER)
@_option("columns", "A,B,C", "Names for the columns. There is no header unless --header-row.")
@_option("pad-rows", None, "Take the missing cells of short rows as blank.")
@_option("records", "FIELD", "Where a JSON object has its list of records; '.' for itself.")
@click.pass_context
def send(context: click.Context, /, **given: Any) -> None:
    """Send each record of FILE to an API, as fast as the API allows.

    FILE is CSV, TSV, xlsx, JSON Lines or a JSON array; - is standard input. The same command again
    resumes. Exits 0 when all succeeded, callbacks included, 1 when some did not, and 2 for bad
    input, in which case nothing was sent.
    """
    with importing.for_life():
        from paceline.cli.send.sender import Sender

    context.exit(Sender(Options(**given)).send())
