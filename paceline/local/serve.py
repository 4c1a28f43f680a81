"""One part of the local stack, as a child process: `python -m paceline.local.serve PART`.

It loads its libraries, reads one line of orders from standard input, starts, and answers with one
line. Any further line asks it to drain. It exits when standard input closes, so it cannot outlive
its parent.
"""

import importlib
import importlib.util
import json
import math
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from paceline.base import importing
from paceline.base.errors import PacelineError

if TYPE_CHECKING:
    from paceline.local.http_server import HttpServer

FINISH_CALLS_S: Final = 8.0

Orders = dict[str, Any]


class Started(NamedTuple):
    answer: str = "ready"
    finish: Callable[[float], object] = lambda wait_s: None
    drain: Callable[[], int] = lambda: 0
    """Has it take no more work and exit when done. Returns the number of calls in flight."""


def start_emulator(orders: Orders) -> Started:
    from paceline.emulator import Emulator

    # On a first start, the file names the port of an earlier function, which anyone may have now.
    restarted = bool(orders["port"])
    file = orders["file"] and Path(orders["file"])
    emulator = Emulator(orders["port"], file, resume_push=restarted)
    emulator.start()
    return Started(emulator.host, lambda wait_s: emulator.stop())


def start_function(orders: Orders) -> Started:
    import functions_framework

    from paceline.local import dead_runners

    source = importlib.util.find_spec("paceline_function.main")
    assert source is not None
    app = functions_framework.create_app("deliver", source.origin, "http")  # type: ignore[no-untyped-call]
    function = sys.modules["main"].function
    services = function.services
    if orders.get("take_over", True):
        dead_runners.take_over(
            services.settings, services.db, services.config, function.runner.name
        )
    server = _serve(app, orders["socket"])
    services.broker.provision(orders["function_url"])

    def exit_when_done() -> None:
        function.runner.stop(math.inf, abandon=False)
        os._exit(0)

    def drain() -> int:
        server.drain()
        threading.Thread(target=exit_when_done, daemon=True).start()
        return int(function.runner.in_flight)

    return Started(finish=function.runner.stop, drain=drain)


def start_cron_service(orders: Orders) -> Started:
    server = _serve(importlib.import_module("cron_service.main").app, orders["socket"])
    # The dispatcher's request loops for over a minute, and is safe to cut at any point.
    return Started(finish=lambda wait_s: server.finish(wait_s, endless=["/cron/dispatch"]))


def start_demo_api(orders: Orders) -> Started:
    _serve(importlib.import_module("rate_limited_app.main").app, orders["socket"])
    return Started()


PARTS: Final[dict[str, tuple[Callable[[Orders], Started], tuple[str, ...]]]] = {
    "emulator": (start_emulator, ("paceline.emulator",)),
    "function": (start_function, ("functions_framework", "paceline.pipeline.function", "waitress")),
    "cron-service": (start_cron_service, ("cron_service.app", "waitress")),
    "demo-api": (start_demo_api, ("flask_limiter", "waitress")),
}
"""How each starts, and what it can import while the parent is still getting ready."""


def _serve(app: Any, descriptor: int) -> "HttpServer":
    from paceline.local.http_server import HttpServer

    return HttpServer(app, socket.socket(fileno=descriptor))


def main(part: str) -> None:
    # Ctrl-C reaches the whole process group, and the parent decides what follows.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    orders_in, answer_out = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    start, libraries = PARTS[part]
    with importing.for_life():
        for library in libraries:
            importlib.import_module(library)
    if not (line := orders_in.readline()) or (orders := json.loads(line)) == "drain":
        return
    os.environ.update(orders["env"])
    try:
        started = start(orders)
    except PacelineError as error:
        sys.exit(str(error))
    signal.signal(signal.SIGINT, lambda *_: None)  # Unlike SIG_IGN, commands do not inherit this.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    patience_s = FINISH_CALLS_S
    try:
        print(started.answer, file=answer_out, flush=True)
        for _ in orders_in:
            patience_s = 0.0  # From now on, the parent decides how long to wait.
            print(started.drain(), file=answer_out, flush=True)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        started.finish(patience_s)
        os._exit(0)  # Threads may be in calls that never end.


if __name__ == "__main__":
    main(sys.argv[1])
