"""Paces the requests to the hosts of `paceline run`, inside the program that it started.

`startup/sitecustomize.py` calls these in place of each library's own method, which is `send`.
"""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from paceline.live import httpx_transport, requests_adapter
from paceline.live.call import Pacing
from paceline.live.hub import PACED


def paced(plan: dict[str, Any], quota: str, send: Any, owner: Any, *args: Any, **more: Any) -> Any:
    """Sends a request through `owner`, an adapter or transport. An async one gives a coroutine."""
    if PACED.get():
        return send(owner, *args, **more)
    tally = partial(_tally, plan["tally"])
    pacing = Pacing(quota, plan["key"], plan["max_wait_s"], Path(plan["folder"]), tally)
    if send.__name__ == "send":
        return requests_adapter.send_paced(pacing, send, owner, *args, **more)
    is_async = send.__name__ == "handle_async_request"
    loop = httpx_transport.send_paced_async if is_async else httpx_transport.send_paced
    return loop(pacing, partial(send, owner), *args, **more)


def _tally(path: str, event: str, waited_s: float) -> None:
    """Appends a line for the summary at once, so that a process that is killed is counted too."""
    with suppress(OSError):  # A child may outlive `paceline run`, and with it the file.
        file = os.open(path, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(file, f"{event} {waited_s:.3f}\n".encode())
        finally:
            os.close(file)
