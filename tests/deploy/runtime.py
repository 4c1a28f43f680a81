"""Runs what the stand-in was sent, as Cloud Run and App Engine would, on loopback."""

import base64
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress

import yaml

from benchmarks.api import Api
from benchmarks.front_end import FrontEnd
from benchmarks.harness import free_port, is_listening
from benchmarks.processes import total_peak_mb
from paceline.broker.pubsub import Broker
from paceline.emulator import Emulator
from tests.deploy.cloud import PROJECT
from tests.support.waiting import wait_until

MEMORY_MB = {"F1": 384, "1Gi": 1024}


class Runtime(ExitStack):
    def __init__(self, cloud):
        super().__init__()
        self._cloud = cloud
        self._environments = {}
        self.uploads = cloud.uploads
        self._emulator = self.enter_context(Emulator())
        self._secret_manager = self.enter_context(Api())
        self._secret_manager.respond = self._access_secret
        self.emulator_host = self._emulator.host
        self.broker = Broker(PROJECT, self.emulator_host)
        self.ports, self.urls, self.front_ends = {}, {}, {}
        self._out_of_memory = []
        self.callback(self._check_memory)
        for name in ("paceline", "paceline-function", "third-party-service"):
            self.new_address(name)
        cloud.env["PUBSUB_EMULATOR_HOST"] = self.emulator_host

    def new_address(self, name):
        """For the service's next version, which starts while the last still runs."""
        self.ports[name] = free_port()
        self.front_ends[name] = self.enter_context(FrontEnd(self.ports[name]))
        self.urls[name] = self.front_ends[name].url

    def send_scripts_here(self, *names):
        self._cloud.set(urls=self._cloud.state["urls"] | {name: self.urls[name] for name in names})

    def create_subscriptions(self):
        for name, flags in self._cloud.state["pubsub subscriptions"].items():
            push = {"push_endpoint": self.urls["paceline-function"]}
            self.broker.create(
                name,
                ack_deadline_seconds=int(flags["ack-deadline"]),
                push_config=push if "push-endpoint" in flags else None,
            )

    def start_function(self, name, flags):
        """`flags` are those of its `run deploy`."""
        env = dict(pair.split("=", 1) for pair in flags["set-env-vars"].split(","))
        for pair in filter(None, flags.get("set-secrets", "").split(",")):
            variable, secret = pair.removesuffix(":latest").split("=")
            env[variable] = self._cloud.secret(secret)
        env |= {"K_SERVICE": name, "FUNCTION_TARGET": flags["function"]}
        command = "functions-framework --host 127.0.0.1"
        process = self._start(name, flags["base-image"], command, env, flags["service-account"])
        return self._limit(name, process, int(flags["concurrency"]), flags["memory"])

    def start_service(self, name):
        app = yaml.safe_load((self.uploads / name / "app.yaml").read_text())
        env = {**app["env_variables"], "GAE_ENV": "standard", "GOOGLE_CLOUD_PROJECT": PROJECT}
        env["GAE_VERSION"] = f"on-{self.ports[name]}"
        command = app["entrypoint"].replace(" :$PORT", " 127.0.0.1:$PORT")
        assert command != app["entrypoint"]
        process = self._start(name, app["runtime"], command, env, app.get("service_account"))
        concurrency = app.get("automatic_scaling", {}).get("max_concurrent_requests", 10)
        return self._limit(name, process, concurrency, app.get("instance_class", "F1"))

    def _limit(self, name, process, concurrency, size):
        """Like GCP, ends an instance that takes more memory than its size has."""

        def watch():
            while not stopped.wait(0.2):
                if process.poll() is None and (mb := total_peak_mb(process.pid)) > MEMORY_MB[size]:
                    self._out_of_memory.append(f"{name} took {mb:.0f} MB")
                    kill(process)

        if name in self.front_ends:
            self.front_ends[name].concurrency = concurrency
        stopped = threading.Event()
        self.callback(stopped.set)
        threading.Thread(target=watch, daemon=True).start()
        return process

    def _check_memory(self):
        assert not self._out_of_memory

    def _start(self, name, runtime, command, env, account):
        """Returns once it listens or has ended. Its output so far is `process.output()`."""
        folder, port = self.uploads / name, self.ports.get(name) or free_port()
        env |= {
            "PATH": f"{self._install(folder, runtime)}/bin:/usr/bin:/bin",
            "HOME": str(self._cloud.folder),
            "PORT": str(port),
            "NO_GCE_CHECK": "True",
            "PUBSUB_EMULATOR_HOST": self.emulator_host,
            "PACELINE_SECRET_MANAGER_URL": f"{self._secret_manager.url}/{account}",
        }
        log = self._cloud.folder / f"{name}-{port}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                ["sh", "-c", f"exec {command}"],
                cwd=folder,
                env=env,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        self.callback(kill, process)
        process.output = log.read_text
        wait_until(lambda: is_listening(port) or process.poll() is not None, timeout=120)
        return process

    def _install(self, folder, runtime):
        """A clean environment, shared only by folders whose requirements are the same."""
        requirements = (folder / "requirements.txt").read_text()
        if requirements not in self._environments:
            path = self._cloud.folder / f"env-{len(self._environments)}"
            # The deployed version of Python, where this machine has it.
            python = shutil.which(runtime.replace("python3", "python3."), path=os.defpath)
            python = os.environ.get("PACELINE_TEST_PYTHON") or python or sys.executable
            subprocess.run([python, "-m", "venv", "--without-pip", path], check=True)
            pip = [sys.executable, "-m", "pip", "--python", path / "bin/python", "install"]
            pip += ["--no-compile", "-r", "requirements.txt"]
            done = subprocess.run(pip, cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            self._environments[requirements] = path
        return self._environments[requirements]

    def _access_secret(self, call):
        """Answers only an account that the deploy gave the right."""
        _, account, _, _, _, _, secret, *_ = call.path.split("/")
        if ("secretmanager.secretAccessor", secret) not in self._cloud.rights(account):
            return 403, {}
        data = base64.b64encode(self._cloud.secret(secret).encode()).decode()
        return 200, {"payload": {"data": data}}


def kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
