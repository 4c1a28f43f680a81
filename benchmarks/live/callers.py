"""One calling process: `python callers.py CLIENT URL CALLS`. It knows nothing of Paceline's pace.

It says "ready", waits for a line, makes its calls in turn, and prints how they went as JSON.
"""

import importlib
import json
import sys
import time
from collections.abc import Callable
from http.client import HTTPConnection
from urllib.parse import urlsplit

import requests

Call = Callable[[], object]


def with_openai(url: str) -> Call:
    import openai

    create = openai.OpenAI(base_url=url, api_key="none").chat.completions.create
    return lambda: create(model="any", messages=[{"role": "user", "content": "Hello"}])


def with_stripe(url: str) -> Call:
    import stripe

    stripe.enable_telemetry = False
    customers = stripe.StripeClient("none", base_addresses={"api": url}, max_network_retries=2)
    return customers.v1.customers.create


def with_pygithub(url: str) -> Call:
    import github

    client = github.Github(base_url=url, seconds_between_requests=None)
    return lambda: client.get_user("someone").id


def with_requests(url: str, session: requests.Session | None = None) -> Call:
    post = (session or requests.Session()).post
    return lambda: post(url, json={"id": 1}).raise_for_status()


def with_retry(url: str) -> Call:
    from urllib3 import Retry

    retry = Retry(10, backoff_factor=0.5, status_forcelist=[429], allowed_methods=None)
    session = requests.Session()
    session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
    return with_requests(url, session)


def with_ratelimiter(url: str) -> Call:
    """The only one that is told the limit: 50 per 4 s."""
    peer = importlib.import_module("requests_ratelimiter")
    shared = {"path": "limiter.db", "use_file_lock": True}
    session = peer.LimiterSession(
        per_second=12.5, burst=4, bucket_class=peer.SQLiteBucket, bucket_kwargs=shared
    )
    return with_requests(url, session)


def with_adapter(url: str) -> Call:
    import paceline

    session = requests.Session()
    session.mount("http://", paceline.RequestsAdapter("api"))
    return with_requests(url, session)


def with_permit(url: str) -> Call:
    """A permit and its report, with no request between them."""
    import paceline

    def call() -> None:
        with paceline.permit("api") as permit:
            permit.report(200, {}, b"{}")

    return call


def with_connection(url: str) -> Callable[[], tuple[int, dict[str, str], bytes]]:
    """The standard library's client, which leaves most of the CPU to whatever paces it."""
    connection = HTTPConnection(urlsplit(url).netloc)

    def call() -> tuple[int, dict[str, str], bytes]:
        connection.request("POST", "/", b'{"id": 1}', {"Content-Type": "application/json"})
        if (reply := connection.getresponse()).status != 200:
            raise RuntimeError(reply.status)
        return reply.status, dict(reply.headers), reply.read()

    return call


def with_paced_connection(url: str) -> Call:
    import paceline

    post = with_connection(url)

    def call() -> None:
        with paceline.permit("api") as permit:
            permit.report(*post())

    return call


def main(client: str, url: str, calls: str, warm_up: str = "0") -> None:
    call: Call = globals()[f"with_{client}"](url)
    for _ in range(int(warm_up)):
        call()
    print("ready", flush=True)
    input()
    errors, began_at, cpu_before_s = 0, time.time(), time.process_time()
    for _ in range(int(calls)):
        try:
            call()
        except Exception:
            errors += 1
    times = {"began_at": began_at, "ended_at": time.time()}
    print(json.dumps({"errors": errors, "cpu_s": time.process_time() - cpu_before_s} | times))


if __name__ == "__main__":
    main(*sys.argv[1:])
