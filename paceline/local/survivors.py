"""On one machine a runner's death can be known for sure, so its leases need not run out."""

from contextlib import suppress
from random import Random
from typing import IO

from paceline.base import locks
from paceline.base.errors import Unavailable
from paceline.pipeline.services import Services
from paceline.store.jobs.dispatch import expire_runner

_held_for_life: list[IO[str] | None] = []


def take_over_from_dead_runners(services: Services, own_name: str) -> None:
    folder = services.settings.state_path("runners")
    with suppress(Unavailable, OSError):  # Then the leases lapse in the usual way.
        folder.mkdir(exist_ok=True)
        _held_for_life.append(locks.acquire(folder / own_name))
        for path in folder.iterdir():
            if not locks.is_held(path):
                while services.db.write(expire_runner, path.name, services.config, Random()):
                    pass
                path.unlink(missing_ok=True)
