import fcntl
import os
import subprocess
import threading
from pathlib import Path

import pytest

from paceline.emulator import Emulator
from tests.emulator.support import PubSub, PushEndpoint

BUILD_PSTEST = Path(__file__).parent / "pstest" / "build.sh"
NO_GO_TOOLCHAIN = 3


@pytest.fixture(autouse=True)
def _environment(monkeypatch):
    monkeypatch.setenv("NO_GCE_CHECK", "True")
    monkeypatch.delenv("PACELINE_EMULATOR_FAULTS", raising=False)
    monkeypatch.delenv("PUBSUB_EMULATOR_HOST", raising=False)


@pytest.fixture(scope="session")
def paceline_host():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PACELINE_EMULATOR_FAULTS", raising=False)
        emulator = Emulator()
    with emulator:
        yield emulator.host


@pytest.fixture(scope="session")
def pstest_host():
    with BUILD_PSTEST.open() as script:
        fcntl.flock(script, fcntl.LOCK_EX)  # One worker builds, and the others wait for it.
        build = subprocess.run(["sh", BUILD_PSTEST], capture_output=True, text=True)
    if build.returncode == NO_GO_TOOLCHAIN:
        pytest.skip(build.stderr.strip())
    assert build.returncode == 0, build.stderr
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([build.stdout.strip()], **pipes) as server:
        yield server.stdout.readline().strip()


@pytest.fixture(scope="session")
def outside_host():
    return os.environ["PACELINE_TEST_EMULATOR"]


@pytest.fixture(
    params=["paceline", "outside" if os.environ.get("PACELINE_TEST_EMULATOR") else "pstest"]
)
def any_pubsub(request):
    """Paceline's emulator, then an independent one."""
    with PubSub(request.getfixturevalue(f"{request.param}_host")) as pubsub:
        yield pubsub


@pytest.fixture
def full_pubsub(any_pubsub):
    """The same, less pstest, which is known by its message ids: m0, m1 and so on."""
    if any_pubsub.publish(any_pubsub.topic(), b"probe")[0].startswith("m"):
        pytest.skip("pstest has no push, retry policy or dead letters")
    return any_pubsub


@pytest.fixture
def pubsub(paceline_host):
    with PubSub(paceline_host) as pubsub:
        yield pubsub


@pytest.fixture
def endpoint():
    with PushEndpoint() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.gate.set()
        server.shutdown()
