"""Messages, function invocations and database round trips per job, which set the cost on GCP."""

import re

import psycopg

from benchmarks.harness import folder_with_users, print_table
from benchmarks.peers.environment import open_api
from benchmarks.postgres import Postgres
from benchmarks.throughput.measure import wait_for_calls
from benchmarks.throughput.ours import produce, up
from paceline.broker import topology
from paceline.broker.pubsub import Broker
from paceline.operations import running

WAYS = {
    "`submit_many`, `send`": ("submit_many", 30_000),
    "`Client.submit`, in a burst": ("submit", 5_000),
    "bare messages, in a burst": ("publish", 5_000),
    "`Client.submit`, each on an idle lane": ("trickle", 100),
}


def per_job(postgres: Postgres, way: str, jobs: int) -> tuple[str, ...]:
    database_url = postgres.new_database()
    with psycopg.connect(database_url) as connection:
        connection.execute(f"ALTER DATABASE {connection.info.dbname} SET log_statement = 'all'")
    with open_api() as api, folder_with_users(0) as folder, up(folder, api, database_url):
        stack = running.find(folder)
        assert stack is not None
        broker = Broker(stack.project, stack.emulator_host)
        # A second subscription on each topic sees every message, and takes none from the pipeline.
        for topic in (*topology.PUSHED, topology.TASK_QUEUE):
            broker.create(f"{topic}-copy", topic=f"projects/{stack.project}/topics/{topic}")
        before = _round_trips(postgres)
        produce(way, jobs, folder, database_url)
        wait_for_calls(api, jobs)
        round_trips = _round_trips(postgres) - before
        pushed = sum(_drain(broker, f"{topic}-copy") for topic in topology.PUSHED)
        pulled = _drain(broker, f"{topology.TASK_QUEUE}-copy")
    return tuple(f"{count / jobs:.3f}" for count in (pushed + pulled, pushed, round_trips))


def _round_trips(postgres: Postgres) -> int:
    """PostgreSQL logs one line for each message, however many statements are in it."""
    return len(re.findall(r"LOG:  (statement|execute)", postgres.log.read_text()))


def _drain(broker: Broker, subscription: str) -> int:
    count = 0
    while pulled := broker.pull(subscription, timeout_s=1):
        broker.ack(subscription, [ack_id for ack_id, _ in pulled])
        count += len(pulled)
    return count


def main() -> None:
    with Postgres() as postgres:
        rows = ((name, *per_job(postgres, *way)) for name, way in WAYS.items())
        print_table(("per job", "messages", "invocations", "round trips"), rows)
