"""Connects a command to the folder's store, or to the service at PACELINE_URL."""

from contextlib import closing
from tempfile import TemporaryDirectory

import click
from msgspec.structs import replace

from paceline.base.state_folder import STATE_FOLDER
from paceline.config.settings import Settings
from paceline.operations.connect import connect
from paceline.operations.operation import Backend


def open_backend(create: bool = False) -> Backend:
    """Opens the backend until the command ends.

    A folder with no store reads as empty and gets none, unless the command is to `create` one.
    """
    settings, context = Settings.from_env(), click.get_current_context()
    elsewhere = settings.service_url or settings.database_url
    if not (create or elsewhere or (settings.folder / STATE_FOLDER).is_dir()):
        scratch = context.with_resource(TemporaryDirectory())
        settings = replace(settings, database_url=f"sqlite:///{scratch}/empty.db")
    return context.with_resource(closing(connect(settings)))
