"""Makes a `gcloud` program that passes each command to this process, over loopback.

A deploy runs gcloud about a hundred times, and bash starts ten times as fast as Python.
"""

import threading
import traceback
from functools import cache
from socketserver import StreamRequestHandler, TCPServer

from tests.deploy.gcloud_stand_in import Refused

# Each field ends with a NUL. Like gcloud, it reads standard input only for a flag set to "-".
_PROGRAM = r"""#!/usr/bin/env bash
set -eu
stdin=''
[[ "$* " != *'=- '* ]] || IFS= read -rd '' stdin || true
exec 9<>/dev/tcp/127.0.0.1/{port}
printf '%s\0' "$(($# + 2))" {project} "$stdin" "$@" >&9
IFS= read -rd '' status <&9
IFS= read -rd '' output <&9
if ((status)); then printf %s "$output" >&2; else printf %s "$output"; fi
exit "$status"
"""
_projects = []


def program(run):
    """The text of a program that prints the lines of `run(arguments, stdin)`."""
    _projects.append(run)
    return _PROGRAM.format(port=_server().server_address[1], project=len(_projects) - 1)


@cache
def _server():
    server = TCPServer(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


class _Handler(StreamRequestHandler):
    def handle(self):
        project, stdin, *arguments = (self._field() for _ in range(int(self._field())))
        try:
            lines = _projects[int(project)](arguments, stdin)
            status, output = 0, "".join(f"{line}\n" for line in lines)
        except Refused as problem:
            status, output = 1, f"ERROR: (gcloud) {problem}\n"
        except Exception:
            status, output = 1, traceback.format_exc()
        self.wfile.write(f"{status}\0{output}\0".encode())

    def _field(self):
        return b"".join(iter(lambda: self.rfile.read(1).strip(b"\0"), b"")).decode()
