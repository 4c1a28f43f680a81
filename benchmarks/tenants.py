"""How long an application's calls take, with 10 tenants and with 10,000."""

import asyncio
import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from unittest import mock

import psycopg
from msgspec import Raw

import paceline
from benchmarks.api import Api
from benchmarks.harness import PACELINE, folder_with_users, free_port, print_table, server
from benchmarks.postgres import Postgres
from paceline.base.access import Access, Role
from paceline.base.chunking import BATCH
from paceline.jobs.submission import Submission
from paceline.operations import jobs, tokens

TENANTS = (10, 10_000)
JOBS_EACH = 5
REPEATS = 21
ERASURES = 5
TOKEN = "a-token-for-this-benchmark-alone"
DAY_S = 86_400

Timings = dict[str, float]


@paceline.task(name="crm")
def crm(payload: object) -> None:
    """Only its `submit` is used."""


def median_ms(call: Callable[[int], object], repeats: int = REPEATS) -> float:
    took = []
    for number in range(repeats):
        started = time.perf_counter()
        call(number)
        took.append(time.perf_counter() - started)
    return 1000 * statistics.median(took)


def fill(client: paceline.Client, tenants: int) -> None:
    later = time.time() + DAY_S
    waiting = [
        Submission("crm", Raw(b'{"n": %d}' % n), key=f"shop-{tenant}", run_at=later)
        for tenant in range(tenants)
        for n in range(JOBS_EACH)
    ]
    for start in range(0, len(waiting), BATCH):
        jobs.submit(client.backend, waiting[start : start + BATCH])


def time_calls(
    client: paceline.Client, waiting: paceline.AsyncClient, first_to_erase: int
) -> Timings:
    key = "shop-0"
    with closing(asyncio.new_event_loop()) as loop:
        calls: dict[str, Callable[[int], object]] = {
            "`status(key=)`": lambda _: client.status(key=key),
            "`jobs(key=)`": lambda _: list(client.jobs(key=key)),
            "`causes(key=)`": lambda _: client.causes(key=key),
            "`submit`": lambda n: client.submit("crm", n, key=key, delay=DAY_S),
            "`task.submit`": lambda n: crm.submit(n, client=client, key=key, delay=DAY_S),
            "`AsyncClient.submit`": lambda n: loop.run_until_complete(
                waiting.submit("crm", n, key=key, delay=DAY_S)
            ),
            "`submit(replace_key=)`": lambda n: client.submit(
                "crm", n, key=key, delay=DAY_S, replace_key="sku"
            ),
        }
        timings = {name: median_ms(call) for name, call in calls.items()}
    erase_ms = median_ms(lambda n: client.erase(key=f"shop-{first_to_erase + n}"), ERASURES)
    return timings | {"`erase`": erase_ms}


def time_transactions(client: paceline.Client, database_url: str, api: Api) -> Timings:
    submits, delays = [], []
    with psycopg.connect(database_url) as connection:
        for number in range(REPEATS):
            seen, started = len(api.calls), time.time()
            job = client.submit("crm", number, key="shop-0", connection=connection)
            submits.append(time.time() - started)
            connection.commit()
            committed = time.time()
            job.result(60)
            delays.append(api.calls[seen].at - committed)
    return {
        "`submit(connection=)`": 1000 * statistics.median(submits),
        "from its commit to the call": 1000 * statistics.median(delays),
    }


def time_own_status(admin: paceline.Client, url: str) -> Timings:
    token = tokens.create_token(admin.backend, "shop", Access(Role.VIEWER, key="shop-1"))
    with paceline.Client(url, token) as shop:
        return {"`status` with a key's token": median_ms(lambda _: shop.status())}


def measure(tenants: int, database_url: str, folder: Path, api: Api) -> Iterator[Timings]:
    """Gives the timings through the library, and then through REST. `serve` runs throughout."""
    (folder / "paceline.toml").write_text(f'[targets.crm]\nurl = "{api.url}"\n')
    port = free_port()
    service = f"http://127.0.0.1:{port}"
    with ExitStack() as stack:
        variables = {"PACELINE_DATABASE_URL": database_url, "PACELINE_TOKEN": TOKEN}
        stack.enter_context(mock.patch.dict(os.environ, variables))
        direct = stack.enter_context(paceline.Client(folder=folder))
        fill(direct, tenants)
        stack.enter_context(server([PACELINE, "serve", "--port", port], port, folder))
        # A service that starts looks at every waiting lane once, and this job comes meanwhile.
        first_ms = median_ms(lambda n: direct.submit("crm", n, key="late").result(600), 1)
        for url, first_to_erase in ((None, ERASURES), (service, 0)):
            client = stack.enter_context(paceline.Client(url, folder=folder))
            timings = time_transactions(client, database_url, api) if database_url else {}
            if url:
                timings |= time_own_status(direct, url)
                timings["a new job's result, just after `serve` starts"] = first_ms
            waiting = paceline.AsyncClient(url, folder=folder)
            yield time_calls(client, waiting, first_to_erase) | timings
            asyncio.run(waiting.close())


def main() -> None:
    with Postgres(durable=True) as postgres, Api() as api:
        for store, new_url in (("SQLite", str), ("PostgreSQL", postgres.new_database)):
            columns: dict[str, Timings] = {}
            for tenants in TENANTS:
                with folder_with_users(0) as folder:
                    library, rest = measure(tenants, new_url(), folder, api)
                columns |= {f"library, {tenants:,}": library, f"REST, {tenants:,}": rest}
            rows = (
                (name, *(f"{each[name]:.1f}" if name in each else "" for each in columns.values()))
                for name in rest
            )
            print_table((f"{store}, ms", *columns), rows)
            print()
