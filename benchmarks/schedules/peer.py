"""One APScheduler instance, set to drop nothing.

It adds its jobs, prints when they are first due, and reads the time to run until. At the end it
prints when it set off, and each run's name, due time and start.
"""

import json
import logging
import math
import sys
import time
import urllib.request
from datetime import UTC, datetime
from importlib import import_module
from typing import Any

runs: list[tuple[str, float, float]] = []


def job(api_url: str) -> float:
    started = time.time()
    if api_url:
        urllib.request.urlopen(api_url, b"{}").close()
    return started


def note(event: Any) -> None:
    runs.append((event.job_id, event.scheduled_run_time.timestamp(), event.retval))


def main(url: str, count: int, every_s: int, lead_s: float, api_url: str) -> None:
    logging.disable()
    store = import_module("apscheduler.jobstores.sqlalchemy").SQLAlchemyJobStore(url)
    if url.startswith("sqlite"):
        with store.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    scheduler = import_module("apscheduler.schedulers.background").BackgroundScheduler(
        jobstores={"default": store},
        job_defaults={"misfire_grace_time": None, "coalesce": False, "max_instances": 1000},
        timezone=UTC,
    )
    scheduler.add_listener(note, import_module("apscheduler.events").EVENT_JOB_EXECUTED)
    scheduler.start(paused=True)
    first = datetime.fromtimestamp(math.ceil(time.time()) + lead_s, UTC)
    timing = {"seconds": every_s, "start_date": first, "next_run_time": first}
    for number in range(count):
        scheduler.add_job(job, "interval", [api_url], id=f"s{number}", **timing)
    print(first.timestamp(), flush=True)

    until = float(input())
    resumed_at = time.time()
    scheduler.resume()
    time.sleep(max(0, until - time.time()))
    while store.get_next_run_time().timestamp() < until:  # However far behind, it may catch up.
        time.sleep(0.5)
    scheduler.shutdown()
    print(json.dumps([resumed_at, [run for run in runs if run[1] < until]]))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
