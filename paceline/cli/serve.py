"""`paceline serve`"""

import logging
import os
import sys
import time
from contextlib import suppress

import click

from paceline.base import logs
from paceline.config.settings import Settings
from paceline.local.replica import serving


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True)
@click.option(
    "--public-url", default="", metavar="URL", help="Its address at the proxy that ends TLS."
)
@click.option(
    "--paused",
    is_flag=True,
    help="After a restore: call nothing, and mark the unfinished jobs as uncertain.",
)
@click.option(
    "--grace",
    type=click.FloatRange(0, 86400),
    default=25,
    show_default=True,
    help="Seconds that calls get to finish after SIGTERM, before their jobs go back in line.",
)
def serve(host: str, port: int, public_url: str, paused: bool, grace: float) -> None:
    """Run the engine, the REST API and the dashboard until Ctrl-C or SIGTERM.

    Any number of replicas may share the PostgreSQL at PACELINE_DATABASE_URL. Without that, one
    runs on this folder's SQLite store. Serving other hosts needs PACELINE_TOKEN.
    """
    logs.configure(as_json=True)
    logging.captureWarnings(True)
    settings = Settings.from_env()
    with (
        serving(settings, host, port, public_url, paused, grace) as url,
        suppress(KeyboardInterrupt),
    ):
        if sys.stdout.isatty():
            token = "PACELINE_TOKEN"
            if not settings.token:
                token = "the token from: paceline token create me --role admin"
            click.echo(f"Dashboard: {url}\n  Sign in with {token}")
        while True:  # An endless wait would miss a signal that lands on another thread.
            time.sleep(0.2)
    sys.stdout.flush()
    os._exit(0)  # Python's own exit would wait for the threads that tasks have started.
