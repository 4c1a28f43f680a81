"""The options that a run remembers, and the command that continues it. Neither holds a secret."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Final

import msgspec

from paceline.base.errors import InputError
from paceline.files.options import STANDARD_STREAM
from paceline.jobs.runs import Run
from paceline.operations import runs
from paceline.operations.operation import Backend
from paceline.sending.destination import split_header, target_name
from paceline.sending.options import Options

_WITHHELD: Final = "…"
_THIS_TIME_ONLY: Final = frozenset(
    {"results", "picks", "failed", "dry_run", "no_wait", "only_new", "keep_going", "replace", "add"}
    | {"retry_failed", "retry_uncertain", "retry_out_of_order", "budget"}
)
_REFERENCE: Final = re.compile(r"((Bearer|Basic|Token) )?\$\{[^ ]+\}", re.IGNORECASE)
_SEGMENT: Final = r"([a-z]{1,16}([-_.][a-z]{1,16}){0,2}|v?\d{1,2}|\$?\{[^{}]+\})"
_PLAIN_URL: Final = re.compile(rf"https?://[^/?#@]+(/{_SEGMENT})*/?(\?(\w+=\$?\{{[^{{}}]+\}}&?)+)?")


def remember(options: Options) -> str:
    """A URL is never kept, and a header's value only if it merely names a secret."""
    kept = {k: v for k, v in asdict(options).items() if v and k not in _THIS_TIME_ONLY}
    kept["file"] = source_of(options)
    kept["to"] = f"://{_WITHHELD}" if options.is_url else options.to
    kept["headers"] = [_without_secret(header) for header in options.headers]
    return msgspec.json.encode(kept).decode()


def source_of(options: Options) -> str:
    path = options.file
    return "-" if str(path) == "-" else str(path.absolute()).encode(errors="replace").decode()


def recall(run: Run, url: str | None, headers: tuple[str, ...], **this_time: Any) -> Options:
    """The run's options, with what was withheld from them given again."""
    kept = _remembered(run)
    given = {split_header(header)[0].lower() for header in headers}
    others = [h for h in kept.headers if split_header(h)[0].lower() not in given]
    needed = ["--to URL"] if kept.is_url and not url else []
    needed += [f"--header {shlex.quote(h)}" for h in others if h.endswith(_WITHHELD)]
    if needed:
        raise InputError(
            f"run {run.id} needs {' '.join(needed)} again, since what may be a secret is not stored"
        )
    defaults = {name: getattr(Options, name) for name in _THIS_TIME_ONLY}
    options = replace(kept, to=url or kept.to, headers=(*others, *headers), **defaults | this_time)
    if target_name(options) != run.target:
        raise InputError(f"run {run.id} was sent to another address than this --to")
    return options


def check_same_ids(options: Options, related: Iterable[Run]) -> None:
    """Under another `--id` no row is recognised, so all would go out a second time."""
    source = source_of(options)
    last = next((run for run in related if run.source == source), None)
    if not last or options.file == STANDARD_STREAM or not (last.counts.succeeded or last.carried):
        return
    if (before := _remembered(last).id_field) != options.id_field:
        how = f"with --id {shlex.quote(before)}" if before else "without --id"
        raise InputError(
            f"run {last.id} sent this file {how}, so its rows would not be recognised. Send it "
            f"{how} to skip what is done, or pass --again to send every row"
        )


def check_id_is_given(backend: Backend, options: Options, related: Iterable[Run]) -> None:
    """Without its `--id`, a corrected row would be a new one, though the first may have run."""
    last = next(iter(related), None)
    if not last or options.id_field or not (before := _remembered(last).id_field):
        return
    summary = runs.summarise(backend, last.id)
    if summary.held.count or summary.unconfirmed.count:
        raise InputError(
            f"some failed rows of run {last.id} may have taken effect, and are recognised only "
            f"with --id {shlex.quote(before)}. Pass that, or --again to send all these as new rows"
        )


def resume_command(run: Run, options: Options, *flags: str) -> str:
    """For the user's own screen, where a URL of plain words can be spelled out."""
    words = ["paceline", "runs", "resume", run.id, *flags]
    if options.is_url:
        words += ["--to", options.to if _PLAIN_URL.fullmatch(options.to) else _WITHHELD]
    for header in map(_without_secret, options.headers):
        words += ["--header", header] if header.endswith(_WITHHELD) else []
    if options.results:
        words += ["--results", str(options.results)]
    for pick in options.picks:
        words += ["--pick", pick]
    if options.failed:
        words += ["--failed", str(options.failed)]
    return shlex.join(words)


def how_to_continue(run: Run, options: Options, *flags: str) -> str:
    """Ends a sentence such as "To deliver them, "."""
    command = resume_command(run, options, *flags)
    if _WITHHELD not in command:
        return f"run:\n  {command}"
    change = [f"add {shlex.join(flags)}"] * bool(flags) + ["leave out --no-wait"] * options.no_wait
    same = f"repeat your command{' and ' if change else ''}{' and '.join(change)}"
    return f"{same}, or fill in each {_WITHHELD} and run:\n  {command}"


def _remembered(run: Run) -> Options:
    try:
        return msgspec.json.decode(run.command, type=Options, dec_hook=lambda _, text: Path(text))
    except (msgspec.DecodeError, TypeError):
        return Options(file=Path("-"), to=run.target)  # Opened through the REST API.


def _without_secret(header: str) -> str:
    name, value = split_header(header)
    return f"{name}: {value if _REFERENCE.fullmatch(value) else _WITHHELD}"
