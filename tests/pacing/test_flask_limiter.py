"""The real Flask-Limiter, with its clock replaced by the simulation's."""

import time
from email.utils import formatdate
from types import SimpleNamespace

import flask
import flask_limiter
import flask_limiter._extension
import limits.storage.memory
import limits.strategies
import pytest

from benchmarks.simulator.api import Response
from benchmarks.simulator.engine import START, Simulation, plain_jobs


@pytest.fixture
def serve(monkeypatch):
    clock = SimpleNamespace(time=lambda: START, mktime=time.mktime)
    for module in (flask_limiter._extension, limits.storage.memory, limits.strategies):
        monkeypatch.setattr(module, "time", clock)
    # Its sweeper thread only frees memory.
    monkeypatch.setattr(
        limits.storage.memory.MemoryStorage, "_MemoryStorage__schedule_expiry", lambda _: None
    )

    def serve(limit, strategy="fixed-window", *, headers=True, date=True):
        app = flask.Flask(__name__)
        app.get("/")(lambda: "")
        flask_limiter.Limiter(
            lambda: "client",
            app=app,
            default_limits=[limit],
            strategy=strategy,
            headers_enabled=headers,
            storage_uri="memory://",
        )
        client = app.test_client()

        def server(request):
            clock.time = lambda: request.now
            response = client.get("/")
            dated = {"Date": formatdate(int(request.now), usegmt=True)} if date else {}
            return Response(response.status_code, dict(response.headers) | dated)

        return server

    return serve


@pytest.mark.parametrize("date", [True, False])
@pytest.mark.parametrize("phase", [0.0, 0.3, 0.99])
@pytest.mark.parametrize("window", [2, 30])
def test_the_demo_loses_nothing_to_rounding(serve, window, phase, date):
    server = serve(f"2 per {window} seconds", date=date)
    trace = Simulation(server, plain_jobs(10), start=START + phase).run()
    assert not trace.rejected
    assert trace.duration_s <= 4 * window + 0.3


# A sliding-window counter takes about a window longer than the others' least, 36 s.
@pytest.mark.parametrize(
    ("strategy", "headers", "most_s", "most_rejected"),
    [
        ("fixed-window", True, 1.04 * 36, 0),
        ("moving-window", True, 1.04 * 36, 0),
        ("sliding-window-counter", True, 1.25 * 36, 15),
        ("fixed-window", False, 1.09 * 36, 30),
        ("moving-window", False, 1.09 * 36, 30),
        ("sliding-window-counter", False, 1.25 * 36, 40),
    ],
)
def test_each_strategy(serve, strategy, headers, most_s, most_rejected):
    server = serve("50 per 4 seconds", strategy, headers=headers)
    trace = Simulation(server, plain_jobs(500), start=START + 1.3).run()
    assert trace.duration_s <= most_s
    assert len(trace.rejected) <= most_rejected
