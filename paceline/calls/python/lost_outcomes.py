"""Tells from a task's exception whether a request may have gone out and got no answer.

Classes are matched by name, bases included, so that no client library has to be imported.
"""

from typing import Final

_NEVER_SENT: Final = frozenset(
    {
        "ConnectionRefusedError",
        "ConnectTimeout",  # requests, httpx
        "ConnectError",  # httpx
        "PoolTimeout",
        "ConnectTimeoutError",  # urllib3, botocore
        "ClientConnectorError",  # aiohttp
        "ConnectionTimeoutError",
    }
)
_UNANSWERED: Final = frozenset(
    {
        "TimeoutError",  # Python's, which covers sockets and asyncio, and urllib3's.
        "ConnectionResetError",
        "ConnectionAbortedError",
        "BrokenPipeError",
        "SSLEOFError",
        "IncompleteRead",
        "BadStatusLine",
        "TimeoutExpired",  # subprocess
        "Timeout",  # requests
        "ChunkedEncodingError",
        "ProtocolError",  # urllib3
        "TimeoutException",  # httpx
        "NetworkError",
        "ServerDisconnectedError",  # aiohttp
        "ClientPayloadError",
        "SMTPServerDisconnected",
        "DeadlineExceeded",  # Google's clients
    }
)
_DEEPEST: Final = 20


def outcome_is_lost(error: BaseException, depth: int = 0) -> bool:
    """SDKs wrap these errors in their own, so causes count. The outermost known one decides."""
    names = {kind.__name__ for kind in type(error).__mro__}
    if names & _NEVER_SENT or depth > _DEEPEST:
        return False
    if names & _UNANSWERED:
        return True
    if isinstance(error, BaseExceptionGroup):
        return any(outcome_is_lost(each, depth + 1) for each in error.exceptions)
    # `from None` only hides an error from the traceback, and does not undo the request.
    earlier = error.__cause__ or error.__context__
    return earlier is not None and outcome_is_lost(earlier, depth + 1)
