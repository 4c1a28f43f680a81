"""The service's entry point, named by app.yaml."""

from cron_service.app import create_app
from paceline.base import logs
from paceline.config.settings import Settings
from paceline.pipeline.services import Services

logs.configure()
app = create_app(Services(Settings.from_env()))
