"""With the store a network away, each statement of a submission is time that its caller waits."""

from msgspec import Raw
from sqlalchemy import event

from paceline.jobs.submission import Submission, prepare
from paceline.store.jobs.insert import Match, record


def test_a_new_id_needs_no_look_up_of_its_own_and_a_known_one_is_still_found(store):
    def submit(job_id, payload=b"1"):
        job = prepare(Submission("api", Raw(payload), job_id), store.config.targets["api"])
        return store.db.write(record, [job])[0]

    assert submit("first") is Match.NEW
    sent = []
    event.listen(store.db.engine, "before_cursor_execute", lambda *args: sent.append(args[2]))
    assert submit("second") is Match.NEW
    assert sum(statement.startswith("SELECT") for statement in sent) == 2
    assert (submit("second"), submit("second", b"2")) == (Match.SAME, Match.DIFFERENT)
