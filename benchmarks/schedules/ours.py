"""Paceline's side."""

import math
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from sqlalchemy import func, select

from benchmarks.api import Api
from benchmarks.harness import PACELINE, free_port, server
from benchmarks.processes import largest_peak_mb
from paceline.broker.pubsub import Broker
from paceline.config.settings import LOCAL_PROJECT, Settings
from paceline.emulator import Emulator
from paceline.schedules.planner import LEAD_S
from paceline.store.database import Database
from paceline.store.schema.jobs import jobs, queues
from paceline.store.schema.schedules import schedules

DISPATCHER = """
from paceline.config.settings import Settings
from paceline.pipeline.dispatcher import Dispatcher
from paceline.pipeline.services import Services
Dispatcher(Services(Settings.from_env())).run(3600)
"""


class Growth(NamedTuple):
    load_s: float
    """From the program's start until the schedules are in the store."""
    fire_s: float
    """From the first moment that a job may be stored until the last has succeeded."""
    peak_mb: float


def shared(url: str, count: int, seconds: int) -> tuple[Counter[tuple[str, int]], int]:
    """The jobs recorded for each schedule and second, and how many dispatchers were killed."""
    keys = 'cron = "* * * * * *"\noverlap = "allow"\nmissed = "all"'
    rng, kills = Random(1), 0
    with Emulator() as emulator, Api() as sink, _project(sink.url, count, keys, url) as project:
        folder, env, db = project
        Broker(LOCAL_PROJECT, emulator.host).provision(sink.url)
        env |= {"PUBSUB_EMULATOR_HOST": emulator.host, "GOOGLE_CLOUD_PROJECT": LOCAL_PROJECT}

        def start() -> subprocess.Popen[bytes]:
            return subprocess.Popen([sys.executable, "-c", DISPATCHER], cwd=folder, env=env)

        dispatchers = [start() for _ in range(3)]
        try:
            _wait_for_schedules(db)
            first = math.ceil(time.time()) + 2
            while time.time() < first + seconds:
                time.sleep(rng.uniform(0.5, 2.5))
                victim = rng.randrange(3)
                dispatchers[victim].kill()
                dispatchers[victim].wait()
                dispatchers[victim], kills = start(), kills + 1
            while _scalar(db, select(func.min(schedules.c.next_at))) < first + seconds:
                time.sleep(0.2)
        finally:
            for dispatcher in dispatchers:
                dispatcher.kill()
                dispatcher.wait()
        rows = db.read(lambda tx: tx.execute(select(jobs.c.id, jobs.c.due)).all())
    fired = ((job_id.partition("@")[0], _second(due)) for job_id, due in rows)
    return Counter(key for key in fired if first <= key[1] < first + seconds), kills


def steady(api: Any, seconds: int) -> list[float]:
    with _project(api.url, 1, 'cron = "* * * * * *"', None) as (folder, env, _), _up(folder, env):
        first = math.ceil(time.time()) + 3
        time.sleep(first + seconds + 2 - time.time())
    calls = ((call.at, _second(call.headers["Paceline-Due"])) for call in api.calls)
    return [at - due for at, due in calls if first <= due < first + seconds]


def crowd(api_url: str, count: int, url: str | None) -> tuple[list[float], Growth]:
    """When each job could first be read from the store. The jobs are being delivered meanwhile."""
    counts = select(
        func.sum(queues.c.waiting + queues.c.running + queues.c.succeeded),
        func.sum(queues.c.succeeded),
    )
    # If that leaves too little time to start up in, they are due a minute later.
    second = round(time.time() + 7 + count / 2000) % 60
    with _project(api_url, count, f'cron = "{second} * * * * *"', url) as (folder, env, db):
        started_at = time.time()
        with _up(folder, env) as up:
            _wait_for_schedules(db)
            load_s = time.time() - started_at
            due = _scalar(db, select(func.min(schedules.c.next_at)))
            time.sleep(max(0, due - time.time()))
            late_s: list[float] = []
            succeeded = 0
            while succeeded < count:
                if time.time() > due + 55:
                    raise RuntimeError(f"only {succeeded} of {count} runs succeeded in a minute")
                time.sleep(0.02)
                stored, succeeded = (
                    int(n or 0) for n in db.read(lambda tx: tx.execute(counts).one())
                )
                late_s += [time.time() - due] * (stored - len(late_s))
            return late_s, Growth(load_s, time.time() - due + LEAD_S, largest_peak_mb(up.pid))


def embedded(count: int) -> Growth:
    with TemporaryDirectory() as scratch:
        command = [sys.executable, "-P", str(Path(__file__).with_name("program.py")), str(count)]
        started_at, pipe = time.time(), subprocess.PIPE
        with subprocess.Popen(command, cwd=scratch, stdin=pipe, stdout=pipe) as program:
            assert program.stdout
            loaded_at, fire_s = map(float, program.stdout.readline().split())
            return Growth(loaded_at - started_at, fire_s, largest_peak_mb(program.pid))


@contextmanager
def _project(
    api_url: str, count: int, keys: str, url: str | None
) -> Iterator[tuple[Path, dict[str, str], Database]]:
    with TemporaryDirectory() as scratch:
        tables = "".join(f"[schedules.s{n}]\n{keys}\npayload = {{n = {n}}}\n" for n in range(count))
        Path(scratch, "paceline.toml").write_text(f'[targets.api]\nurl = "{api_url}/"\n{tables}')
        settings = Settings(folder=Path(scratch), database_url=url)
        env = {**os.environ, **settings.to_env(), "NO_GCE_CHECK": "True"}
        with closing(Database(settings.store_url())) as db:
            yield settings.folder, env, db


def _up(folder: Path, env: dict[str, str]) -> Any:
    port = free_port()
    return server([PACELINE, "up", "--port", port], port, folder, env)


def _wait_for_schedules(db: Database) -> None:
    give_up_at = time.time() + 120
    while not _scalar(db, select(func.count()).select_from(schedules)):
        if time.time() > give_up_at:
            raise RuntimeError("no dispatcher stored the schedules")
        time.sleep(0.05)


def _scalar(db: Database, query: Any) -> Any:
    return db.read(lambda tx: tx.execute(query).scalar())


def _second(due: str) -> int:
    return int(datetime.fromisoformat(due).timestamp())
