"""Raises and ends alerts. A notice becomes a job in the same transaction, so just once."""

from typing import NamedTuple

from msgspec import Raw
from sqlalchemy import delete, insert, select

from paceline.base.errors import InputError
from paceline.config.file import Config
from paceline.config.targets import Target
from paceline.jobs import payloads
from paceline.jobs.alerts import Alert, Kind, changes, notice
from paceline.jobs.submission import MISFIT, NewJob, Submission, prepare, refused
from paceline.store.alerts import troubles
from paceline.store.database import Transaction
from paceline.store.jobs.insert import record
from paceline.store.schema.workers import alerts, dead_letter_marks


class Survey(NamedTuple):
    new: list[Alert]
    over: list[Alert]
    marks: troubles.Marks | None
    """None if they have not changed."""

    @property
    def has_news(self) -> bool:
        return bool(self.new or self.over) or self.marks is not None


def open_alerts(tx: Transaction) -> list[Alert]:
    """The newest first."""
    return [
        Alert(Kind(row.kind), row.subject, row.text, row.since, row.group_name, row.target)
        for row in tx.execute(select(alerts).order_by(alerts.c.since.desc(), alerts.c.subject))
    ]


def survey(tx: Transaction, config: Config, settled: bool) -> Survey:
    """`settled` says that the service has been up for long enough for workers to find it."""
    stored = troubles.stored_marks(tx)
    marks = troubles.current_marks(tx, stored)
    present = [
        *troubles.lost_workers(tx),
        *troubles.empty_groups(tx, config),
        *troubles.failing_schedules(tx),
        *troubles.held_lanes(tx),
        *troubles.growing_dead_letters(marks, config.alerts.dead_letters_quiet, tx.now),
    ]
    new, over = changes(open_alerts(tx), present)
    new = [alert for alert in new if settled or alert.kind is not Kind.GROUP_EMPTY]
    return Survey(new, over, None if marks == stored else marks)


def act(tx: Transaction, config: Config, settled: bool) -> Survey:
    """Under the registry's lock."""
    found = survey(tx, config, settled)
    for alert in found.over:
        this_one = alerts.c.kind == alert.kind.value, alerts.c.subject == alert.subject
        tx.execute(delete(alerts).where(*this_one))
    for alert in found.new:
        row = alert.kind.value, alert.subject, alert.text, alert.group, alert.target, alert.since
        tx.execute(insert(alerts).values(row))
    if found.marks is not None:
        tx.execute(delete(dead_letter_marks))
        rows = [{"target": t, "dead": n, "grew_at": at} for t, (n, at) in found.marks.items()]
        tx.insert_missing(dead_letter_marks, rows)
    if name := config.alerts.target:
        news = [(alert, None) for alert in found.new] + [(alert, tx.now) for alert in found.over]
        # Telling the alerts' own target of its troubles would only add to them.
        batch = [_job(config.targets[name], a, at) for a, at in news if a.target != name]
        if batch:
            record(tx, batch)
    return found


def _job(target: Target, alert: Alert, recovered_at: float | None) -> NewJob:
    payload = notice(alert, recovered_at)
    about = payloads.digest([alert.kind, alert.subject, alert.since])
    job = Submission(
        target.name,
        Raw(payloads.encode(payload)),
        f"alert-{about}-{payload['state']}",
        order_key=about,  # A recovery must not overtake its alert.
        origin="generated",
    )
    try:
        return prepare(job, target)
    except InputError as error:
        return refused(job, MISFIT, str(error))
