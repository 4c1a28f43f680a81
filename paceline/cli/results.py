"""`paceline results`"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click
from msgspec.structs import replace

from paceline.base.errors import NotFound
from paceline.cli.backend import open_backend
from paceline.cli.words import echo
from paceline.jobs.erasure import ERASED_ROW
from paceline.jobs.records import Job
from paceline.jobs.runs import Run, RunState
from paceline.operations import runs
from paceline.operations.operation import Backend
from paceline.sending.results import (
    Layout,
    Line,
    check_destination,
    in_input_order,
    read_picks,
    write_picks,
    write_results,
)
from paceline.sending.spool import Spool


@click.command()
@click.argument("run", required=False)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    default="-",
    metavar="FILE",
    help="A .jsonl, .json, .csv or .xlsx file. Default: standard output.",
)
@click.option("--csv", "as_csv", is_flag=True, help="Write CSV to standard output.")
@click.option(
    "--pick",
    "picks",
    metavar="NAME=PATH",
    multiple=True,
    help="A column from the reply: a path, or header:NAME.",
)
def results(run: str | None, output: Path, as_csv: bool, picks: tuple[str, ...]) -> None:
    """Write each record of RUN with its outcome, in input order. Default: the latest run."""
    backend = open_backend()
    recent = runs.list_runs(backend, limit=1000)
    if not (run or recent):
        raise NotFound("there is no run yet; `paceline send` starts one")
    found = runs.get_run(backend, run) if run else recent[0]
    for source in {each.source for each in (found, *recent)}:
        check_destination(output, Path(source))
    export(backend, found, output, as_csv, picks=picks)
    if found.state is not RunState.FINISHED:
        echo(f"Run {found.id} is {found.state}, so these results are not final.", err=True)


def export(
    backend: Backend, run: Run, path: Path, as_csv: bool = False, picks: Sequence[str] = ()
) -> None:
    write(path, run, lines_of(backend, run), picks, as_csv)


def write(
    path: Path, layout: Layout, lines: Iterator[Line], picks: Sequence[str], as_csv: bool = False
) -> None:
    if not picks:
        write_results(path, layout, lines, as_csv)
        return
    for note in write_picks(path, layout, lines, read_picks(picks), as_csv):
        echo(note, err=True)


def lines_of(backend: Backend, run: Run | None, spool: Spool | None = None) -> Iterator[Line]:
    """A run's rows. `spool` adds those that became no job, and the inputs that were pruned."""

    def jobs() -> Iterator[Job]:
        start = 0
        while run and (page := runs.results(backend, run.id, start)):
            yield from page
            start += len(page)

    if spool is None:
        return filter(_is_kept, jobs())
    pairs = zip(jobs(), spool.inputs(), strict=False)
    lines = in_input_order((replace(job, input=given) for job, given in pairs), spool.unsent)
    return filter(_is_kept, lines)


def _is_kept(line: Line) -> bool:
    return not (isinstance(line, Job) and line.seq == ERASED_ROW.seq)
