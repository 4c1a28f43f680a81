"""A function that migrates the store as it starts, so that it deploys only if that worked.

The real function must start while the store is down, so it cannot do this itself.
"""

import functions_framework
from flask import Request

from paceline.base import logs
from paceline.config.settings import Settings
from paceline.pipeline.services import Services

logs.configure()
db = Services(Settings.from_env()).db
db.read(lambda tx: tx.now)  # The first use migrates.
db.close()


@functions_framework.http
def ready(request: Request) -> str:
    return "The schema is current.\n"
