"""`paceline up`"""

import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from multiprocessing import get_context, parent_process
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Final, cast

import click

from paceline.base.access import dashboard_key
from paceline.base.errors import ConfigError, Unavailable
from paceline.base.state_folder import state_path
from paceline.broker import topology
from paceline.config.settings import LOCAL_PROJECT, Settings
from paceline.local.stack import Stack
from paceline.operations import running

_LOOK_EVERY_S: Final = 0.25


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: a free one.")
def up(port: int) -> None:
    """Run the function, the cron service and a Pub/Sub emulator until Ctrl-C.

    Changes to paceline.toml are picked up as they are saved.
    """
    settings = Settings.from_env()
    config = settings.load_whole_config()
    emulator_file = state_path(settings.folder, "pubsub.db")
    project = settings.project or LOCAL_PROJECT
    with (
        running.sole_owner(settings.folder) as announcement,
        running.noting_store(settings),
        Stack(
            port=port,
            emulator_host=settings.emulator_host,
            quiet=False,
            config_fault=partial(_fault_now, settings),
        ) as stack,
    ):
        saved = _read(settings.config_path)

        def announce() -> None:
            running.announce(
                announcement, running.Running(stack.url(), stack.emulator_host, project)
            )

        stack.start(settings.to_env(), emulator_file, before_opening=announce)
        click.echo(f"Paceline is up at {stack.url()}")
        _print_dashboard_link(settings, stack)
        click.echo(f"Targets: {', '.join(config.targets) or 'none yet; try paceline init'}")
        click.echo(f"Other programs can publish jobs to the topic {topology.JOBS}, with:")
        click.echo(f"  PUBSUB_EMULATOR_HOST={stack.emulator_host} GOOGLE_CLOUD_PROJECT={project}")
        try:
            while True:
                time.sleep(_LOOK_EVERY_S)
                stack.check()
                if (current := _read(settings.config_path)) != saved:
                    saved = current
                    _reload(settings, stack)
        except KeyboardInterrupt:
            click.echo("Stopping. Unfinished jobs are kept for the next start.", err=True)


def _print_dashboard_link(settings: Settings, stack: Stack) -> None:
    """The key goes in the fragment, which browsers do not send, so that no server logs it."""
    page = f"{stack.url()}/signin"
    if not settings.token:  # The stack made up its token, so the key dies with this process.
        click.echo(f"Dashboard: {page}#{dashboard_key(stack.token)}")
        return
    # Imported here so that the stack's processes start sooner.
    from paceline.store import tokens
    from paceline.store.database import Database

    # This output may be kept in a log, and a key made from PACELINE_TOKEN would stay valid.
    try:
        with closing(Database(settings.store_url())) as db:
            click.echo(f"Dashboard: {page}#{db.write(tokens.create_link_key)}")
    except Unavailable:
        click.echo(f"Dashboard: {page}\n  Sign in with PACELINE_TOKEN.")
    else:
        minutes = f"{tokens.LINK_LASTS_S / 60:g} minutes"
        click.echo(f"  The link works once, within {minutes}. Later, sign in with PACELINE_TOKEN.")


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _reload(settings: Settings, stack: Stack) -> None:
    if error := _fault_now(settings):
        click.echo(f"Not reloading. {error}", err=True)
    else:
        stack.reload()
        click.echo(f"Reloaded {settings.config_path.name}.")


def _fault_now(settings: Settings) -> str | None:
    # In a process of its own, since this one has the task modules as they were at the start.
    with ProcessPoolExecutor(1, get_context("spawn"), _end_only_with_parent) as fresh:
        return fresh.submit(_fault_in, settings).result()


def _end_only_with_parent() -> None:
    def end() -> None:
        cast(BaseProcess, parent_process()).join()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end, daemon=True).start()


def _fault_in(settings: Settings) -> str | None:
    try:
        settings.load_whole_config()
    except ConfigError as error:
        return str(error)
    return None
