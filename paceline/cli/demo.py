"""`paceline demo`"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import click
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from paceline.base.errors import Unavailable
from paceline.local.stack import Stack

_CONFIG = '[targets.create-user]\nurl = "{api}/create-user"\n'
_MOST_MARKS = 200


@click.command()
@click.option("--jobs", type=click.IntRange(1, 100_000), default=10, show_default=True)
@click.option("--limit", type=click.IntRange(1), default=2, show_default=True, help="Per window.")
@click.option("--window", type=click.IntRange(1), default=2, show_default=True, help="Seconds.")
def demo(jobs: int, limit: int, window: int) -> None:
    """Publish a burst of users for an API that allows only a few per window.

    Paceline is not told the limit. The figures at the end come from the API itself.
    """
    with tempfile.TemporaryDirectory() as scratch, Stack(demo_api=True) as stack:
        from paceline.config.settings import LOCAL_PROJECT, Settings

        settings = Settings(folder=Path(scratch), project=LOCAL_PROJECT)
        settings.config_path.write_text(_CONFIG.format(api=stack.url("demo-api")))
        api = {"API_LIMIT": limit, "API_WINDOW_S": window, "API_HEADERS": "on"}
        stack.start(settings.to_env() | {name: str(value) for name, value in api.items()})
        click.echo(f"The API allows {limit} calls per {window} s. Publishing {jobs} users at once.")
        _publish(jobs, stack.emulator_host, LOCAL_PROJECT)
        _watch(settings, jobs, stack)
        seen = _ask_api(stack.url("demo-api"))

    took_s = (seen["last_accepted_at"] or 0) - (seen["first_call_at"] or 0)
    click.echo(f"\nDelivered:       {seen['count'] - seen['repeats']} of {jobs}")
    click.echo(f"Throttled calls: {seen['rejected']}")
    click.echo(f"Time taken:      {max(0, took_s):.1f} s")
    click.echo(f"Least possible:  {(math.ceil(jobs / limit) - 1) * window:.1f} s")
    sys.exit(0 if seen["count"] == jobs else 1)


def _publish(jobs: int, emulator_host: str, project: str) -> None:
    env = {
        "PUBSUB_EMULATOR_HOST": emulator_host,
        "NO_GCE_CHECK": "True",
        "no_grpc_proxy": "127.0.0.1",
    }
    script = [sys.executable, "-P", "-m", "paceline_demo_client.publish_users"]
    published = subprocess.run(
        [*script, "--project", project, "--count", str(jobs)],
        env=os.environ | env,
        capture_output=True,
        text=True,
        check=False,
    )
    if published.returncode:
        raise Unavailable(f"the client could not publish: {published.stderr.strip()}")


def _watch(settings: Any, jobs: int, stack: Stack) -> None:
    from paceline.operations.connect import connect
    from paceline.operations.lanes import get_status

    backend = connect(settings)
    console = Console(highlight=False)
    shown = -1
    with Live(console=console, auto_refresh=False, transient=not console.is_terminal) as live:
        while True:
            stack.check()
            status = get_status(backend)
            passed, running = status.counts.succeeded, status.counts.running
            waiting = jobs - passed - running - status.counts.dead
            belief = status.lanes[0].summary if status.lanes else ""
            tally = f"{passed} passed, {waiting + running} waiting"
            if console.is_terminal:
                marks = _marks(jobs, passed, running)
                live.update(Group(marks, Text(tally), Text(belief, "dim")), refresh=True)
            elif passed != shown and (not running or passed - shown >= jobs / 10):
                shown = passed
                click.echo(f"{tally}  ({belief})")
            if not waiting + running:
                return
            time.sleep(0.1)


def _marks(jobs: int, passed: int, running: int) -> Text:
    total = min(jobs, _MOST_MARKS)
    done, busy = passed * total // jobs, running * total // jobs
    return Text.assemble(
        ("● " * done, "green"), ("◐ " * busy, "yellow"), ("○ " * (total - done - busy), "dim")
    )


def _ask_api(url: str) -> Any:
    connection = HTTPConnection(url.removeprefix("http://"), timeout=30)
    connection.request("GET", "/users")
    return json.load(connection.getresponse())
