"""`paceline results`"""

from collections.abc import Iterator
from pathlib import Path

import click
from msgspec.structs import replace

from paceline.base.errors import NotFound
from paceline.cli.backend import open_backend
from paceline.cli.words import echo
from paceline.jobs.records import Job
from paceline.jobs.runs import Run, RunState
from paceline.operations import runs
from paceline.operations.operation import Backend
from paceline.sending.results import check_destination, write_results
from paceline.sending.spool import Spool


@click.command()
@click.argument("run", required=False)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    default="-",
    metavar="FILE",
    help="A .jsonl, .json or .csv file. Default: standard output.",
)
@click.option("--csv", "as_csv", is_flag=True, help="Write CSV to standard output.")
def results(run: str | None, output: Path, as_csv: bool) -> None:
    """Write each record of RUN with its outcome, in input order. Default: the latest run."""
    backend = open_backend()
    recent = runs.list_runs(backend, limit=1000)
    if not (run or recent):
        raise NotFound("there is no run yet; `paceline send` starts one")
    found = runs.get_run(backend, run) if run else recent[0]
    for source in {each.source for each in (found, *recent)}:
        check_destination(output, Path(source))
    export(backend, found, output, as_csv)
    if found.state is not RunState.FINISHED:
        echo(f"Run {found.id} is {found.state}, so these results are not final.", err=True)


def export(
    backend: Backend, run: Run, path: Path, as_csv: bool = False, spool: Spool | None = None
) -> None:
    """Writes a run's results. Inputs come from `spool` if given, as stored ones may be pruned."""

    def jobs() -> Iterator[Job]:
        start = 0
        while page := runs.results(backend, run.id, start):
            yield from page
            start += len(page)

    if spool is None:
        return write_results(path, run, jobs(), as_csv)
    inputs = (row.job.submission.payload for batch in spool.batches() for row in batch)
    pairs = zip(jobs(), inputs, strict=False)
    return write_results(path, run, (replace(job, input=given) for job, given in pairs), as_csv)
