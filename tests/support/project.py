"""A user's folder, and the real `paceline` command run in it."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import uuid
from contextlib import suppress
from unittest import mock

import paceline
from benchmarks.harness import free_port, is_listening
from paceline.broker.pubsub import Broker
from paceline.operations import running
from tests.support.waiting import wait_until

TOKEN = "token-for-the-tests"


class Project:
    def __init__(self, folder, database_url=None):
        self.folder = folder
        self.env = {"PACELINE_DATABASE_URL": database_url} if database_url else {}
        self.program = (sys.executable, "-P", "-m", "paceline")
        self._processes = []
        self._clients = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            self.kill(process)
        for client in self._clients:
            client.close()

    def configure(self, toml):
        self.write("paceline.toml", toml)

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return name

    def write_jsonl(self, name, records):
        return self.write(name, "".join(json.dumps(record) + "\n" for record in records))

    def read_jsonl(self, name):
        return [json.loads(line) for line in (self.folder / name).read_text().splitlines()]

    def start(self, *arguments, **options):
        """In a process group of its own. Its output so far is `process.output()`."""
        log = self.folder / f"output-{len(self._processes)}.log"
        with log.open("w") as file:
            process = self._spawn(arguments, **{"stdout": file, "stderr": file, **options})
        process.output = log.read_text
        return process

    def run(self, *arguments, expect=0, input=None):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = self._spawn(arguments, text=True, **pipes)
        out, err = process.communicate(input, timeout=100)
        assert process.returncode == expect, f"exit {process.returncode}\n{out}{err}"
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def up(self):
        """PACELINE_TEST_EMULATOR=host:port runs it over an outside emulator."""
        self.env.setdefault("PACELINE_TOKEN", TOKEN)
        if outside := os.environ.get("PACELINE_TEST_EMULATOR"):
            self.env["PUBSUB_EMULATOR_HOST"] = outside
            self.env.setdefault("GOOGLE_CLOUD_PROJECT", f"test-{uuid.uuid4().hex[:12]}")
        port = free_port()
        process = self.start("up", "--port", port)
        wait_until(lambda: is_listening(port) or process.poll() is not None)
        assert process.poll() is None, process.output()
        self.url = f"http://127.0.0.1:{port}"
        return process

    def client(self, **options):
        with mock.patch.dict(os.environ, self.env):
            self._clients.append(paceline.Client(folder=self.folder, **options))
        return self._clients[-1]

    def broker(self):
        up = running.find(self.folder)
        return Broker(up.project, up.emulator_host)

    def kill(self, process):
        """kill -9, children included."""
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def parts(self, process):
        """The pids of the live processes that a command started, by their last argument."""
        listing = subprocess.run(
            ["ps", "-A", "-ww", "-o", "pid=,pgid=,args="], capture_output=True, text=True
        )
        rows = [line.split() for line in listing.stdout.splitlines() if "-m paceline." in line]
        return {row[-1]: int(row[0]) for row in rows if int(row[1]) == process.pid}

    def _spawn(self, arguments, **options):
        process = subprocess.Popen(
            [*self.program, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | self.env,
            start_new_session=True,
            **{"stdin": subprocess.DEVNULL, **options},
        )
        self._processes.append(process)
        return process


def printed_command(output, flag):
    return shlex.split(re.search(rf"^  paceline (.*{flag}.*)$", output, re.MULTILINE)[1])
