"""The cron service in this process, with no dispatcher, so that jobs stay as a test puts them."""

import re
import threading
from contextlib import contextmanager
from random import Random

from jinja2 import BytecodeCache
from werkzeug.serving import make_server

from cron_service.app import create_app
from paceline.base.access import Access, Role
from paceline.config.settings import Settings
from paceline.jobs.claims import ClaimRequest, Report, Result
from paceline.pipeline.services import Services
from paceline.replies import read_reply
from paceline.store import tokens
from paceline.store.jobs.claim import claim as claim_jobs
from paceline.store.scope import Scope
from tests.support.databases import share_compiled_statements
from tests.support.project import TOKEN

CONFIG = """
[targets.mine]
url = "http://127.0.0.1/mine"
headers = { Authorization = "Bearer header-secret" }

[targets.theirs]
url = "http://127.0.0.1/theirs"
"""


class _CompiledTemplates(BytecodeCache):
    """Shared by all the tests' services, since compiling a page costs ten times its rendering."""

    def __init__(self):
        self._code = {}

    def load_bytecode(self, bucket):
        bucket.code = self._code.get((bucket.key, bucket.checksum))

    def dump_bytecode(self, bucket):
        self._code[bucket.key, bucket.checksum] = bucket.code


_compiled_templates = _CompiledTemplates()


class Service:
    def __init__(self, folder, database_url=None, **settings):
        (folder / "paceline.toml").write_text(CONFIG)
        self.folder = folder
        self.services = Services(
            Settings(folder=folder, database_url=database_url, token=TOKEN, **settings)
        )
        self.db = self.services.db
        share_compiled_statements(self.db)
        self.app = create_app(self.services)
        self.app.jinja_env.bytecode_cache = _compiled_templates

    def token(self, role, targets=(), groups=()):
        name = "-".join([role, *targets, *groups])
        return self.db.write(tokens.create, name, Access(Role(role), targets, groups))

    def call(self, method, path, token=TOKEN, **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return self.app.test_client().open(path, method=method, headers=headers, **options)

    def get(self, path, token=TOKEN, **query):
        return self.call("GET", path, token, query_string=query or None)

    def post(self, path, token=TOKEN, **body):
        return self.call("POST", path, token, json=body)

    def submit(self, target, id, payload=None, **fields):
        reply = self.post("/api/job", target=target, id=id, payload=payload or {}, **fields)
        assert reply.status_code == 200, reply.text

    def answer(self, lane, status, body=b"{}"):
        """Plays the function for a lane's next job."""
        rest = (self.services.config, Scope(frozenset(self.services.config.targets)), Random(1))
        [grant] = self.db.write(claim_jobs, "test", [ClaimRequest(lane, (), 1)], 1, *rest)
        [claim] = grant.claims
        result = Result(read_reply(status, {}, body, now=grant.now), status, body)
        report = Report(claim.job, claim.token, result, grant.now, grant.now)
        self.db.write(claim_jobs, "test", [ClaimRequest(lane, (report,))], 0, *rest)

    def browser(self, token=TOKEN):
        """Signed in. Its forms need `csrf`."""
        browser = self.app.test_client()
        browser.environ_base["HTTP_ACCEPT"] = "text/html"
        page = browser.post("/signin", data={"token": token}, follow_redirects=True)
        browser.csrf = re.search(r'name="csrf" value="(\w+)"', page.text)[1]
        return browser

    @contextmanager
    def listening(self):
        server = make_server("127.0.0.1", 0, self.app, threaded=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
