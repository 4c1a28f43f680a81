"""Sends rows as a `send` does, into a `Store`."""

import json
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from paceline.files.options import Records
from paceline.jobs.runs import RunPlan
from paceline.operations import runs
from paceline.sending.delivery import Delivery
from paceline.sending.history import History
from paceline.sending.options import Options
from paceline.sending.spool import Spool
from paceline.store.scope import Scope


@contextmanager
def checked(store, rows, columns=None, **given):
    """A file that has been read, and the plan of its run."""
    options, backend = Options(file=Path("in"), to="api", **given), store.backend
    profile = runs.describe_target(backend, "api")
    with Spool(backend, profile, options) as spool:
        spool.fill(
            rows if isinstance(rows, Records) else Records(enumerate(rows, 1), columns=columns)
        )
        plan = RunPlan(
            target="api",
            source="in",
            content_digest=spool.content_digest,
            shape_digest=profile.shape_digest,
            total=spool.total,
            again=options.again,
            partial=options.first is not None,
            columns=spool.columns,
            tabular=spool.tabular,
        )
        yield spool, plan


def send(store, rows, columns=None, retrying=False, **given):
    """Records a file, as a `send` that is then interrupted."""
    with checked(store, rows, columns, **given) as (spool, plan):
        run = runs.open_run(store.backend, plan, retrying)
        delivery = Delivery(store.backend, run, spool, private=True)
        delivery.record_rest()
        delivery.leave()
    return delivery.run


@contextmanager
def history(store, rows, source="in", **given):
    with checked(store, rows, **given) as (spool, plan):
        plan = replace(plan, source=source)
        yield History(store.backend, spool, plan, runs.find_start(store.backend, plan))


def deliver(store, run, status=lambda row: 200, body=b"{}"):
    called = store.drain(
        respond=lambda claim: (status(json.loads(claim.payload)), {}, body),
        scope=Scope(store.scope.targets, run.id),
    )
    return [json.loads(claim.payload) for claim, _ in called]


def rows(*values):
    return [{"id": number, "v": value} for number, value in enumerate(values)]
