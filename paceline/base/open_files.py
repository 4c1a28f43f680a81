"""Divides a process's open files among its calls and its server's connections.

macOS starts a process with 256 and Linux with 1,024. Past that limit a call fails as if the API
could not be reached, so the limit is raised first, and whatever it then is caps the calls.
"""

import resource
from typing import Final

_WANTED: Final = 10_240
"""Enough for the most calls that a runner makes, and the most that macOS grants."""
_FILES_PER_CALL: Final = 4
"""A command has pipes and output files. An HTTP call has a socket, which stays open for reuse."""


def most_calls() -> int:
    """How many calls may be in flight at once. They get half of the files."""
    return max(1, _raised_limit() // 2 // _FILES_PER_CALL)


def most_connections() -> int:
    """How many connections a server may hold open. They get a quarter of the files."""
    return _raised_limit() // 4


def _raised_limit() -> int:
    """Raises the soft limit towards _WANTED, and returns how much of that the process has."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = _WANTED if hard == resource.RLIM_INFINITY else min(_WANTED, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return allowed
