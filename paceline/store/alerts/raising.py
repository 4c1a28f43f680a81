"""Raises and ends alerts. The same transaction records each notice's job, so it is sent once."""

from typing import Final, NamedTuple

from sqlalchemy import ColumnElement, delete, insert, select, update

from paceline.jobs.alerts import Alert, AlertSettings, Kind, changes, notice_job, reworded
from paceline.jobs.rules import Targets
from paceline.store.alerts import checks
from paceline.store.jobs.insert import record
from paceline.store.schema.workers import alerts, dead_letter_marks
from paceline.store.together import Query, Rows
from paceline.store.transaction import Transaction

_OPEN: Final = select(alerts).order_by(alerts.c.since.desc(), alerts.c.subject)
_SURVEYED: Final = (
    _OPEN,
    select(dead_letter_marks),
    checks.DEAD,
    checks.GROUPS_WITH_LOST,
    checks.FAILING,
    checks.HELD,
)


class Survey(NamedTuple):
    new: list[Alert]
    over: list[Alert]
    reworded: list[Alert]
    marks: checks.DeadLetterMarks | None
    """None if they have not changed."""

    @property
    def has_news(self) -> bool:
        return bool(self.new or self.over or self.reworded) or self.marks is not None


def open_alerts(tx: Transaction) -> list[Alert]:
    """Lists the open alerts, newest first."""
    return _as_alerts(tx.execute(_OPEN).all())


def survey(tx: Transaction, targets: Targets, settings: AlertSettings, settled: bool) -> Survey:
    """Finds the alerts to raise and to end, and writes nothing.

    `settled` says that the service has been up for long enough for workers to find it.
    """
    opened, marked, dead, lost, failing, held = tx.together(*map(Query, _SURVEYED))
    stored = {target: (count, at) for target, count, at in marked}
    marks = checks.current_marks(dead, stored, tx.now)
    present = [
        *checks.lost_workers(lost, tx.now),
        *checks.empty_groups(tx, targets),
        *checks.failing_schedules(failing, tx.now),
        *checks.held_lanes(held, tx.now),
        *checks.growing_dead_letters(marks, settings.dead_letters_quiet, tx.now),
    ]
    new, over = changes(raised := _as_alerts(opened), present)
    new = [alert for alert in new if settled or alert.kind is not Kind.GROUP_EMPTY]
    return Survey(new, over, reworded(raised, present), None if marks == stored else marks)


def act(tx: Transaction, targets: Targets, settings: AlertSettings, settled: bool) -> Survey:
    """Raises and ends what `survey` finds. The caller holds the registry's lock."""
    found = survey(tx, targets, settings, settled)
    for alert in found.over:
        tx.execute(delete(alerts).where(_is(alert)))
    for alert in found.reworded:
        tx.execute(update(alerts).where(_is(alert)).values(text=alert.text))
    for alert in found.new:
        row = alert.kind.value, alert.subject, alert.text, alert.group, alert.target, alert.since
        tx.execute(insert(alerts).values(row))
    if found.marks is not None:
        tx.execute(delete(dead_letter_marks))
        rows = [{"target": t, "dead": n, "grew_at": at} for t, (n, at) in found.marks.items()]
        tx.insert_missing(dead_letter_marks, rows)
    if name := settings.target:
        news = [(alert, None) for alert in found.new] + [(alert, tx.now) for alert in found.over]
        # Telling the alerts' own target of its own failures would only add to them.
        batch = [notice_job(targets[name], a, at) for a, at in news if a.target != name]
        if batch:
            record(tx, batch)
    return found


def _as_alerts(rows: Rows) -> list[Alert]:
    return [Alert(Kind(r.kind), r.subject, r.text, r.since, r.group_name, r.target) for r in rows]


def _is(alert: Alert) -> ColumnElement[bool]:
    return (alerts.c.kind == alert.kind.value) & (alerts.c.subject == alert.subject)
