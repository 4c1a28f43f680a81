"""Builds the Flask application for App Engine and `up`: the site, and the cron handler."""

from flask import Flask

from cron_service import cron
from cron_service.auth import Authenticator
from cron_service.site import create_site
from paceline.operations.local_backend import LocalBackend
from paceline.operations.waker import Waker
from paceline.pipeline.services import Services
from paceline.store.jobs.insert import SharedIntake


def create_app(services: Services) -> Flask:
    settings = services.settings
    deployed = settings.on_gcp or settings.on_app_engine
    waker = Waker(lambda: services.broker.wake_dispatcher())
    backend = LocalBackend(services.db, services.registry, waker, intake=SharedIntake(services.db))
    authenticator = Authenticator(backend, settings.token)
    app = create_site(authenticator, local=not deployed, https=deployed)
    app.register_blueprint(cron.blueprint(services, authenticator))
    return app
