"""A GCP project played by the stand-in, and the deploy scripts run against it."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.deploy import gcloud_server, gcloud_stand_in, service_stand_in

ROOT = Path(__file__).parents[2]
PROJECT = "acme-prod"
REGION = "us-central1"
API_TOKEN = 'the-API\'s "token" $HOME'
CONFIG = """
[targets.create-user]
url = "https://api.invalid/users"
headers = { Authorization = "Bearer ${API_TOKEN}", X-Shop = "${SHOP_{key}}" }
key = "shop"

[targets.contacts]
url = "https://crm.invalid/"
auth = { token_url = "https://crm.invalid/token", client_id = "me", refresh_token = "${CRM_{key}}" }

[targets.invoice]
url = "https://billing.invalid/"
headers = { Authorization = "${ONLY_ON_WORKERS}" }
group = "billing"
"""
THEIR_CRON = """\
# Theirs.
cron:
- url: /nightly
  schedule: every day 03:00  # UTC
  retry_parameters:
    job_retry_limit: 2
"""


def account(name):
    return f"paceline-{name}@{PROJECT}.iam.gserviceaccount.com"


def _copy(state):
    return json.loads(json.dumps(state))


class Cloud:
    def __init__(self, folder, state=None):
        self.folder = folder
        self.home = folder / "user"
        self.uploads = folder / "uploads"
        self.home.mkdir(parents=True)
        (folder / "bin").mkdir()
        self._program("gcloud", gcloud_server.program(self._gcloud))
        self._program("python3", f'#!/bin/sh\nexec {sys.executable} "$@"\n')
        self._program("sleep", "#!/bin/sh\n")
        self.env = {
            "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "TMPDIR": str(folder),
            "NO_GCE_CHECK": "True",
            "API_TOKEN": API_TOKEN,
            "SHOP_A": "token-of-shop-a",
            "CRM_A": "first-refresh-token",
        }
        self.write("paceline.toml", CONFIG)
        self._state = _copy(state or gcloud_stand_in.empty_project())
        self.set(urls={"paceline": service_stand_in.url()})
        self.calls = []
        """Of the last script, each a list of arguments."""

    @property
    def state(self):
        return _copy(self._state)

    @property
    def commands(self):
        """The last script's, without their flags."""
        parsed = map(gcloud_stand_in.parse, self.calls)
        return [" ".join([command, *words]) for command, words, _ in parsed]

    @property
    def changes(self):
        reads = ("list", "describe", "access", "browse", "get-iam-policy")
        return [c for c in self.calls if not gcloud_stand_in.parse(c)[0].endswith(reads)]

    def set(self, **changes):
        """`fail` is the start of a command that fails once."""
        self._state.update(_copy(changes))

    def secret(self, name):
        return self.state["secrets"][name]["values"][-1]

    def rights(self, email):
        return {
            (role.removeprefix("roles/"), name)
            for member, role, _, name, _ in self.state["grants"]
            if member == email
        }

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)
        return name

    def run(self, script, *arguments, expect=0, input=""):
        """Returns all that it printed."""
        self.calls = []
        done = subprocess.run(
            [ROOT / f"deploy/{script}.sh", "--project", PROJECT, f"--region={REGION}", *arguments],
            cwd=self.home,
            env=self.env,
            input=input,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert done.returncode == expect, done.stdout
        assert not list(self.folder.glob("paceline.*")), "the staged files were left behind"
        return done.stdout

    def _gcloud(self, arguments, stdin):
        self.calls.append(arguments)
        caller = gcloud_stand_in.Caller(stdin, self.env, self.uploads)
        return gcloud_stand_in.run(self._state, arguments, caller)

    def _program(self, name, text):
        (self.folder / "bin" / name).write_text(text)
        (self.folder / "bin" / name).chmod(0o755)
