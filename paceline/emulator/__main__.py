"""Run the emulator until SIGTERM or SIGINT."""

import argparse
import signal
import sys
import threading
from pathlib import Path

from paceline.base.errors import PacelineError
from paceline.emulator import Emulator


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m paceline.emulator", description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="loopback port (default: a free one)")
    parser.add_argument("--file", type=Path, help="SQLite file for the state (default: memory)")
    options = parser.parse_args()

    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    try:
        with Emulator(options.port, options.file) as emulator:
            print(f"PUBSUB_EMULATOR_HOST={emulator.host}", flush=True)
            # Python runs handlers in this thread only, and a signal that lands on one of
            # gRPC's threads does not end an untimed wait.
            while not stopping.wait(1):
                pass
    except PacelineError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
