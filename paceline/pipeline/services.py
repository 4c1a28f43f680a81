"""The configuration, store and broker of one process, each opened when first needed."""

import threading

from paceline.broker.pubsub import Broker
from paceline.config.file import Config
from paceline.config.settings import Settings
from paceline.engine.registry import TargetRegistry
from paceline.pipeline import task_outlines
from paceline.store.database import Database
from paceline.store.scope import Scope


class Services:
    """Any number of threads may share it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.db = Database(settings.store_url())
        self.db.limits_responses = settings.on_app_engine
        if settings.on_gcp:  # The deploy counts on one pool for each instance.
            self.db.lend_connections()
        outlined = task_outlines.load(settings, self.db) if settings.on_app_engine else None
        self.registry = TargetRegistry(settings.load_whole_config(outlined), self.db)
        self._broker: Broker | None = None
        self._opening = threading.Lock()

    @property
    def broker(self) -> Broker:
        # Servers import the application before they fork, and gRPC does not survive a fork.
        with self._opening:
            if self._broker is None:
                self._broker = Broker(*self.settings.broker_address())
            return self._broker

    @property
    def config(self) -> Config:
        return self.registry.config

    def serving(self) -> tuple[Config, Scope]:
        """The present configuration, and the scope of all its targets."""
        config = self.config
        return config, Scope(frozenset(config.targets))
