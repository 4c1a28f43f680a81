"""A secret and a payload marker go through the whole stack, and are looked for everywhere."""

from contextlib import closing

import msgspec
from google import pubsub_v1

from benchmarks.harness import free_port
from paceline.broker import topology
from paceline.broker.messages import Envelope, Message
from paceline.operations import running
from paceline.store.database import Database
from paceline.store.schema import metadata
from tests.support.waiting import wait_until

SECRET_CORE = "planted0secret"
SECRET = f"{SECRET_CORE}/+&="  # Every encoding changes the end, and none the core.
MARKER = "planted0marker"


def watch_topics(project):
    """Returns a function that gives every message published since, with Base64 undone."""
    broker, root = project.broker(), f"projects/{running.find(project.folder).project}"
    for topic in topology.TOPICS:
        name, path = f"{root}/subscriptions/spy-{topic}", f"{root}/topics/{topic}"
        broker._subscriber.create_subscription(pubsub_v1.Subscription(name=name, topic=path))

    def published():
        pulled = [m for topic in topology.TOPICS for _, m in broker.pull(f"spy-{topic}", 1)]
        texts = [f"{message.data} {message.attributes}" for message in pulled]
        own = [message.data for message in pulled if "paceline" in message.attributes]
        return "\n".join([*texts, *(repr(msgspec.json.decode(d, type=Envelope)) for d in own)])

    return published


def every_row(tx):
    return repr([list(map(tuple, tx.execute(table.select()))) for table in metadata.sorted_tables])


def test_the_secret_is_nowhere_and_the_marker_is_in_no_log(any_project, database_url, api, request):
    project, on_postgres = any_project, database_url.startswith("postgresql")
    faults = {"rejected": [401], "throttled": [429], "cut": [None], "refused": [422]}

    def respond(call):
        status = (faults.get(call.json["case"]) or [200]).pop()
        echo = {"path": call.path, "auth": call.headers["Authorization"], "job": call.json}
        return status and (status, {"error": {"message": str(echo)}} if status > 200 else echo)

    api.respond = respond
    project.env["PLANTED"] = SECRET
    project.configure(
        "".join(
            f'[targets.{name}]\nurl = "{origin}/${{PLANTED}}?k=${{PLANTED}}"\nattempts = 2\n'
            'headers = { Authorization = "Bearer ${PLANTED}" }\n'
            for name, origin in (("api", api.url), ("down", f"http://127.0.0.1:{free_port()}"))
        )
    )
    service = project.up()
    published, client = watch_topics(project), project.client()
    for case in ("fine", *faults):
        client.submit("api", {"case": case, "text": MARKER}, id=case)
    client.submit("down", {"text": MARKER})
    project.broker().publish(topology.JOBS, Message(f"not JSON {MARKER}".encode(), {}))
    project.broker().publish(topology.JOBS, Message(f"{{{MARKER}".encode(), {"target": "api"}))
    wait_until(lambda: (counts := client.status().counts).succeeded == 4 and counts.dead >= 3)

    with closing(Database(database_url)) as store:
        rows = store.read(every_row)
    state = [path for path in (project.folder / ".paceline").rglob("*") if path.is_file()]
    state += project.folder.glob("store.db*")
    logs = service.output() + "".join(path.read_text() for path in state if path.suffix == ".log")
    if on_postgres:  # It logs the statements that fail.
        logs += request.getfixturevalue("postgres").log.read_text(errors="replace")
    places = {
        "messages": published(),
        "rows": rows,
        "files": repr([path.read_bytes() for path in state]),
        "logs": logs,
        "status": project.run("status", "--json").stdout,
    }
    assert all(SECRET in seen.headers["Authorization"] for seen in api.calls)
    assert [place for place, text in places.items() if SECRET_CORE in text] == []
    assert "Bearer [secret]" in rows and (on_postgres or "Bearer [secret]" in places["files"])
    assert "THROTTLED" in places["messages"] and MARKER in places["messages"]
    assert "job.refused" in logs
    assert MARKER not in logs
