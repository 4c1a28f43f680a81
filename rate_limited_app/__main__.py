"""Serve the API on loopback: `python -m rate_limited_app --port 8081 --limit 50 --window 4`."""

import argparse
import logging
import os

from waitress.server import create_server

from rate_limited_app.main import STRATEGIES, ApiSettings, create_app

# Enough that slow calls overlap: the limiter should be the only limit a client meets.
THREADS = 64


def main() -> None:
    defaults = ApiSettings.from_env(os.environ)
    parser = argparse.ArgumentParser(
        prog="python -m rate_limited_app",
        description="Serve a rate-limited API on loopback.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    option = parser.add_argument
    option("--port", type=int, default=0, help="0 takes a free port")
    option("--limit", type=int, default=defaults.limit, help="calls per window and client")
    option("--window", type=float, default=defaults.window_s, help="whole seconds")
    option("--strategy", choices=STRATEGIES, default=defaults.strategy, help="kind of window")
    option("--latency", type=float, default=defaults.latency_s, help="seconds per accepted call")
    option(
        "--headers",
        action=argparse.BooleanOptionalAction,
        default=defaults.headers,
        help="send quota headers and Retry-After",
    )
    args = parser.parse_args()

    logging.basicConfig(format="%(message)s")
    logging.getLogger("waitress").setLevel(logging.INFO)
    # Waitress warns of every request that waits for a thread, and bursts are the point here.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        settings = ApiSettings(args.limit, args.window, args.strategy, args.latency, args.headers)
        if not 0 <= args.port <= 65535:
            raise ValueError(f"port needs to be 0 to 65535; it is {args.port}")
        server = create_server(
            create_app(settings),
            host="127.0.0.1",
            port=args.port,
            threads=THREADS,
            connection_limit=900,
            asyncore_use_poll=True,
        )
    except ValueError as error:
        parser.error(str(error))
    except OSError as error:
        parser.exit(1, f"Cannot listen on port {args.port}: {error.strerror}\n")
    server.print_listen("Serving on http://{}:{}")
    server.run()


if __name__ == "__main__":
    main()
