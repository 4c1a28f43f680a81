"""`paceline check`"""

from collections.abc import Iterator
from contextlib import closing

import click

from paceline.base.errors import PacelineError
from paceline.cli.words import echo, echo_json, json_option, plural
from paceline.config.checks import Finding, attempt, check_target
from paceline.config.file import FILE_NAME
from paceline.config.settings import Settings
from paceline.operations import running
from paceline.operations.http_backend import HttpBackend
from paceline.operations.workers import list_groups
from paceline.store.database import Database
from paceline.workers.task_registry import load_tasks


@click.command()
@click.option("--group", help="Check what a worker of this group needs, with its MODULES.")
@click.option("--key", help="Also look up this key's own secrets.")
@json_option
@click.argument("modules", nargs=-1)
def check(group: str | None, key: str | None, as_json: bool, modules: tuple[str, ...]) -> None:
    """Check the configuration, tasks, hooks, secrets and store, and exit 1 if any fails.

    It calls no target, shows no secret, and neither creates nor migrates the store's tables.
    """
    if modules and not group:
        raise click.UsageError("MODULES go with --group; otherwise list them under `tasks`")
    settings = Settings.from_env()
    findings = [*_check_files(settings, group, modules, key), _check_store(settings)]
    if group and not settings.service_url:
        unset = "PACELINE_URL is not set, so a worker needs `serve` or `up` to run in this folder"
        findings.append(Finding("service", "skipped", unset))
    if as_json:
        echo_json([finding._asdict() for finding in findings])
    else:
        for subject, verdict, detail in findings:
            echo(f"{verdict:8} {subject}" + (f": {detail}" if detail else ""))
    if any(finding.verdict == "failed" for finding in findings):
        raise click.exceptions.Exit(1)


def _check_files(
    settings: Settings, group: str | None, modules: tuple[str, ...], key: str | None
) -> Iterator[Finding]:
    subject = "configuration"
    try:
        if group:
            targets, manifest = load_tasks(group, modules, settings)
            schedules = len(manifest.schedules)
        else:
            config = settings.load_whole_config()
            targets, schedules = dict(config.targets), len(config.schedules)
    except PacelineError as error:
        yield Finding(subject, "failed", str(error))
        return
    if group or settings.config_path.exists():
        counts = f"{plural(len(targets), 'target')}, {plural(schedules, 'schedule')}"
        yield Finding(subject, "ok", counts)
    else:
        yield Finding(subject, "skipped", f"there is no {FILE_NAME} in {settings.folder}")
    for target in targets.values():
        if target.group == group:
            yield from check_target(target, settings.folder, key)
    for other in sorted({target.group or "" for target in targets.values()} - {"", group}):
        yield Finding(f"group {other}", "skipped", "check its tasks and schedules with --group")


def _check_store(settings: Settings) -> Finding:
    if url := settings.service_url:

        def ask() -> None:
            with closing(HttpBackend(url, settings.token, timeout_s=30)) as service:
                list_groups(service)

        return attempt("service", ask)
    try:
        running.check_same_store(settings)
        with closing(Database(settings.store_url())) as db:
            kind = "SQLite" if db.is_sqlite else "PostgreSQL"
            later = "" if db.is_current() else "; its first use will create or migrate the tables"
    except PacelineError as error:
        return Finding("store", "failed", str(error))
    return Finding("store", "ok", kind + later)
