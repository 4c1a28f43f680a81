"""Erases a key from the tables that hold it within some text."""

from collections.abc import Collection

from msgspec import json
from sqlalchemy import delete, literal, select, update

from paceline.jobs.erasure import is_about, is_hold_of, is_message_of
from paceline.jobs.long_holds import HELD
from paceline.pacing.shared_hold import SharedHold
from paceline.store import tokens
from paceline.store.erasure.jobs import delete_by_seq, id_starts_with
from paceline.store.schema.jobs import jobs, parked, shared_holds
from paceline.store.schema.workers import alerts
from paceline.store.transaction import Transaction


def delete_alerts(tx: Transaction, key: str, schedules: Collection[str]) -> int:
    """Deletes the alerts about the key's lanes and schedules. Returns how many notices went too."""
    for alert in tx.execute(select(alerts)).all():
        if is_about(alert._asdict(), key, schedules):
            this_one = alerts.c.kind == alert.kind, alerts.c.subject == alert.subject
            tx.execute(delete(alerts).where(*this_one))
    notices = select(jobs.c.seq, jobs.c.payload).where(
        id_starts_with(literal("alert-"), "-", "z"), jobs.c.origin == "generated", ~jobs.c.pruned
    )
    rows = tx.execute(notices).all()
    return delete_by_seq(tx, [seq for seq, payload in rows if is_about(payload, key, schedules)])


def delete_hold_notices(tx: Transaction, key: str) -> int:
    """Deletes the jobs that told `on_held` of the key. Returns how many, with their callbacks."""
    notices = select(jobs.c.seq, jobs.c.payload).where(
        id_starts_with(literal(HELD), "0", "f"), ~jobs.c.pruned
    )
    rows = tx.execute(notices).all()
    return delete_by_seq(tx, [seq for seq, payload in rows if is_hold_of(payload, key)])


def delete_parked(tx: Transaction, key: str) -> None:
    with tx.execute(select(parked).execution_options(yield_per=20)) as rows:
        ids = [row.id for row in rows if is_message_of(json.decode(row.attributes), row.data, key)]
    for message_id in ids:
        tx.execute(delete(parked).where(parked.c.id == message_id))


def drop_from_holds(tx: Transaction, lanes: Collection[str]) -> None:
    """A hold that many lanes share lists those that have failed."""
    for name, state in tx.execute(select(*shared_holds.c["name", "state"])).all():
        hold = json.decode(state, type=SharedHold)
        if (others := [lane for lane in hold.failing if lane not in lanes]) != hold.failing:
            hold.failing = others
            row = update(shared_holds).where(shared_holds.c.name == name)
            tx.execute(row.values(state=json.encode(hold).decode()))


def delete_tokens(tx: Transaction, key: str) -> int:
    names = [token.name for token in tokens.list_tokens(tx, key)]
    for name in names:
        tokens.revoke(tx, name)
    return len(names)
