"""Lets jobs that arrive at the same moment share a transaction, and so one wait for the disk."""

from paceline.base.group_commit import GroupCommit
from paceline.jobs.submission import NewJob
from paceline.store.database import Database
from paceline.store.jobs.insert import BATCH, Match, record


class SharedIntake:
    def __init__(self, db: Database) -> None:
        self.record = GroupCommit[NewJob, Match](lambda batch: db.write(record, batch), BATCH)
