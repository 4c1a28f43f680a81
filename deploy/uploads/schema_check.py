"""A function that migrates the store as it starts, so that it deploys only if that worked.

The real function must start while the store is down, so it cannot do this itself. It also
stores the outline of the user's tasks, for the cron service.
"""

import functions_framework
from flask import Request

from paceline.base import logs
from paceline.config.settings import Settings
from paceline.pipeline import task_outlines
from paceline.pipeline.services import Services

logs.configure()
services = Services(Settings.from_env())
services.db.read(lambda tx: tx.now)  # The first use migrates.
task_outlines.save(services.settings, services.db, services.registry.deployed)
services.db.close()


@functions_framework.http
def ready(request: Request) -> str:
    return "The schema is current.\n"
