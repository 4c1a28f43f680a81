from sqlalchemy import select

from paceline.base.access import Role, dashboard_key
from paceline.operations.index import all_operations
from paceline.store.schema.fetches import fetches
from paceline.store.schema.tokens import tokens
from tests.support.project import TOKEN
from tests.support.service import Service

OPEN = {"/health", "/signin", "/static/<path:filename>"}
NAMES_A_TARGET = {"target", "targets", "lane", "name", "jobs"}
# These need a run or a worker too. tests/workers/test_scoped_tokens.py gives them one.
NEEDS_MORE = {"estimate", "waiting_reply", "work"}


def routes(service, method, prefix=""):
    rules = service.app.url_map.iter_rules()
    chosen = {r.rule for r in rules if method in r.methods and r.endpoint.startswith(prefix)}
    return sorted(chosen - OPEN)


def without_clock(answer):
    return answer | {"now": None} if isinstance(answer, dict) else answer


def test_every_route_needs_a_token(service):
    revoked = service.token("admin")
    browser = service.browser(revoked)
    service.post("/api/tokens/revoke", name="admin")
    for method in ("GET", "POST"):
        for path in routes(service, method):
            for token in (None, "wrong", revoked, dashboard_key(TOKEN)):
                assert service.call(method, path, token).status_code == 401, path
            assert browser.open(path, method=method).status_code == 401, path


def test_every_operation_refuses_a_role_too_low(service):
    held = {role: service.token(role) for role in Role}
    for operation in all_operations():
        assert operation.method == "GET" or operation.role is not Role.VIEWER, operation.name
        for role in (role for role in Role if not role.includes(operation.role)):
            reply = service.call(operation.method, operation.path, held[role])
            assert reply.status_code == 403, operation.name
    for token in (held[Role.SUBMITTER], service.token("admin", ("mine",))):
        assert service.get("/cron/dispatch", token).status_code == 403
    assert service.get("/cron/dispatch", held[Role.ADMIN], seconds=-1).status_code == 400


def test_every_form_needs_an_admin_and_the_page_that_it_came_from(service):
    fields = {"lane": "mine", "limits": "", "name": "x", "target": "mine", "run": "x"}
    admin, submitter = service.browser(), service.browser(service.token("submitter"))
    for path in routes(service, "POST", "dashboard"):
        assert admin.post(path, data=fields).status_code == 403, path
        assert admin.post(path, data=fields | {"csrf": submitter.csrf}).status_code == 403, path
        elsewhere = {"Origin": "http://localhost:8000"}
        reply = admin.post(path, data=fields | {"csrf": admin.csrf}, headers=elsewhere)
        assert reply.status_code == 403, path
        if path != "/signout":
            reply = submitter.post(path, data=fields | {"csrf": submitter.csrf})
            assert reply.status_code == 403, path
    assert admin.post("/lanes/pause", data=fields | {"csrf": admin.csrf}).status_code == 303
    assert admin.post("/api/lanes/resume", json={"lane": "mine"}).status_code == 401


def test_a_scoped_token_sees_and_touches_nothing_else(service):
    for name in ("mine", "theirs"):
        service.submit(name, "dead", {name: 1})
        service.answer(name, 422, f'"{name}"'.encode())
        service.submit(name, "waiting", {name: 1})
        service.post("/api/schedules", name=name, settings={"every": "day", "target": name})
    for version in ("old", "new"):
        service.submit("theirs", version, {version: 1}, replace_key="record")
    service.post("/api/lanes/pause", lane="theirs/unused")
    dead = service.get("/api/job", target="theirs", id="dead").json["job"]
    service.db.write(lambda tx: tx.insert_missing(fetches, [{"job": dead["seq"]}]))
    before = service.get("/api/jobs", targets="theirs").json
    token = service.token("admin", ("mine",))
    browser = service.browser(token)

    asked = {"target": "theirs", "targets": ["theirs"], "lane": "theirs", "name": "theirs"}
    asked |= {"id": "dead", "payload": {}, "limits": ["1/s"], "settings": {}, "role": "admin"}
    asked |= {"jobs": [{"target": "theirs", "payload": {}}]}
    asked |= {"rows": asked["jobs"], "ids": ["dead", "old"]}
    asked |= {"digests": ["d"], "content_digest": "d"}
    asked |= {"text": "dead", "source": "in.csv", "shape_digest": "d", "total": 1}
    answered, refused = set(), set()
    for operation in all_operations():
        given = {k: v for k, v in asked.items() if k in operation.request_type.__struct_fields__}
        call = service.get if operation.method == "GET" else service.post
        assert "theirs" not in call(operation.path, token).text, operation.name
        if not given.keys() & NAMES_A_TARGET:
            continue
        if "lane" in given and given.keys() & {"target", "targets"}:
            # A lane outside the scope is as unknown as one that does not exist.
            assert call(operation.path, token, **given).status_code in (400, 403, 404)
            if operation.name not in NEEDS_MORE:
                del given["lane"]
        reply = call(operation.path, token, **given)
        if reply.status_code == 200:
            counts = reply.json and reply.json.get("counts", reply.json)
            assert not counts or not any(counts.values()), operation.name
            assert "theirs" not in reply.text, operation.name
            answered.add(operation.name)
        elif reply.status_code in (403, 404):
            refused.add(operation.name)
        else:
            assert reply.status_code == 400 and operation.name in NEEDS_MORE, reply.text
        if operation.method == "GET" and operation.name not in NEEDS_MORE:
            # The owner gets something else, so it was the scope that kept the answer back.
            owners = call(operation.path, **given)
            assert owners.status_code == 200, operation.name
            assert without_clock(owners.json) != without_clock(reply.json), operation.name
    assert answered >= {"list_jobs", "count_jobs", "list_causes", "cancel", "replay"}
    assert refused >= {"submit_job", "submit", "show_job", "pause", "resume", "set_limits"}
    assert refused >= {"add_schedule", "show_schedule", "run_schedule", "create_token"}
    assert refused >= {"find_start", "open_run"}
    for path in routes(service, "GET", "dashboard"):
        assert "theirs" not in browser.get(path).text, path
    assert "theirs" not in service.get("/metrics", token).text
    assert service.post("/api/jobs/replay", token, all=True).json == 1
    assert service.post("/api/jobs/cancel", token, all=True).json == 2
    assert service.post("/api/jobs/cancel", token, ids=["waiting", "to-come"]).json == 0
    assert service.get("/api/jobs", targets="theirs").json == before
    assert service.get("/api/jobs", ids="to-come").json == []
    assert not service.get("/api/status", lane="theirs").json["lanes"][0]["paused"]


def test_only_a_hash_of_a_token_is_stored(service):
    token = service.post("/api/tokens", name="ci", role="viewer").json
    assert token not in str(service.db.read(lambda tx: tx.execute(select(tokens)).all()))
    assert token not in service.get("/api/tokens").text
    assert service.get("/api/status", token).status_code == 200


def test_a_foreign_host_is_refused_except_on_app_engine(service, tmp_path):
    def sign_in(service):
        return service.app.test_client().post(
            "/signin", data={"token": TOKEN}, headers={"Host": "paceline.example"}
        )

    assert sign_in(service).status_code == 400
    cookie = sign_in(Service(tmp_path, on_app_engine=True)).headers["Set-Cookie"]
    assert "Secure" in cookie and "HttpOnly" in cookie and TOKEN not in cookie


def test_signing_in_leads_only_to_this_service(service):
    for back, expected in [("/jobs?state=dead",) * 2, ("//a.example", "/"), ("/\\a.example", "/")]:
        reply = service.call("POST", "/signin", None, data={"token": TOKEN, "back": back})
        assert reply.location == expected
