"""Paces the requests to the hosts of `paceline run`, inside the program that it started.

`startup/sitecustomize.py` calls these in place of each library's own method, which is `send`.
"""

from functools import partial
from pathlib import Path
from typing import Any

from paceline.live import httpx_transport, requests_adapter
from paceline.live.call import OnEvent, Pacing
from paceline.live.hub import PACED


def paced(
    plan: dict[str, Any], quota: str, tally: OnEvent, send: Any, owner: Any, *args: Any, **more: Any
) -> Any:
    """Sends a request through `owner`, an adapter or transport. An async one gives a coroutine."""
    if PACED.get():
        return send(owner, *args, **more)
    pacing = Pacing(quota, plan["key"], plan["max_wait_s"], Path(plan["folder"]), tally)
    if send.__name__ == "send":
        return requests_adapter.send_paced(pacing, send, owner, *args, **more)
    is_async = send.__name__ == "handle_async_request"
    loop = httpx_transport.send_paced_async if is_async else httpx_transport.send_paced
    return loop(pacing, partial(send, owner), *args, **more)
