"""Puts what pulled messages carry into the store. Doing it twice changes nothing.

Nothing goes back to Pub/Sub from here, so nothing can circle through its dead-letter topic. A job
stays in the store, and a wake-up is dropped, since its lane comes due again.
"""

from collections.abc import Sequence
from random import Random

from paceline.base.chunking import BATCH, chunks
from paceline.base.errors import Unavailable
from paceline.base.logs import EventLog
from paceline.broker import messages
from paceline.broker.messages import Message
from paceline.jobs.claims import Report
from paceline.jobs.submission import NewJob, printable, under_own_id
from paceline.pipeline.services import Services
from paceline.store.jobs import parked
from paceline.store.jobs.complete import record_reports, unrecorded
from paceline.store.jobs.insert import Match, record
from paceline.store.jobs.parked import Parked

log = EventLog(__name__)


class Ingest:
    """It keeps no state, so the dispatcher's pulling threads and its loop share one."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._db = services.db
        self._rng = Random()

    def take(self, pulled: Sequence[Message], patient: bool = True) -> None:
        """Records the messages, which may then be acknowledged. Raises only Unavailable.

        With `patient`, a message that needs another deployment is parked rather than refused.
        """
        try:
            self._take(pulled, patient)
        except Unavailable:
            raise
        except Exception as error:
            # The task queue has no dead-letter policy, so a poison message must end here.
            if len(pulled) > 1:
                for message in pulled:
                    self.take([message], patient)
                return
            log.bug("message.unrecordable", message_id=pulled[0].id)
            detail = f"recording it failed with {type(error).__name__}"
            self._record([messages.unreadable(pulled[0], detail, self._services.config)])

    def unpark(self) -> None:
        """Reads the parked messages that can be read now, and gives up on the old ones."""
        abilities = messages.abilities(self._services.config)
        while ready := self._db.read(parked.ready, abilities):
            again = [Message(one.data, one.attributes, one.id) for one in ready]
            self.take(again, patient=False)
            self._db.write(parked.remove, [one.id for one in ready])

    def _take(self, pulled: Sequence[Message], patient: bool) -> None:
        config = self._services.config
        jobs: list[NewJob] = []
        waiting = []
        reports: dict[str, list[Report]] = {}
        for message in pulled:
            contents = messages.read(message, config, patient)
            jobs += contents.jobs
            if contents.needs:
                needs, reason = map(printable, contents.needs)
                attributes = {
                    **message.attributes,
                    messages.FIRST_TIME_ATTRIBUTE: message.first_time,
                }
                waiting.append(Parked(message.first_id, needs, reason, attributes, message.data))
            for lane, some in contents.reports.items():
                reports.setdefault(lane, []).extend(some)
        if any(reports.values()) and (news := self._db.read(unrecorded, reports)):
            self._db.write(record_reports, news, config, self._rng)
        for batch in chunks(jobs, BATCH):
            self._record(batch)
        if waiting:
            log.warning("messages.parked", count=len(waiting), reason=waiting[0].reason)
            self._db.write(parked.park, waiting)
        if forwarded := sum(messages.DEAD_LETTER_TIME_ATTRIBUTE in m.attributes for m in pulled):
            log.warning("function.not_taking_messages", dead_lettered=forwarded)

    def _record(self, batch: list[NewJob]) -> None:
        matches = self._db.write(record, batch)
        clashes = []
        for job, match in zip(batch, matches, strict=True):
            if match is Match.DIFFERENT:
                clashes.append(under_own_id(job))
            elif match is Match.NEW and job.refusal:
                log.warning("job.refused", job=job.submission.id, cause=job.refusal[0])
        if clashes:
            self._record(clashes)
