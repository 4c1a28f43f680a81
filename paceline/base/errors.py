"""The errors that Paceline raises on purpose. Each message names the cause."""

from typing import Any


class PacelineError(Exception):
    """Base of every error below."""


class ConfigError(PacelineError, ValueError):
    """`paceline.toml`, an option or the environment is wrong."""


class InputError(PacelineError, ValueError):
    """A job, file or request is refused. Nothing of it was accepted."""


class NotFound(PacelineError, LookupError):
    """There is no such job, lane or run."""


class Forbidden(PacelineError):
    """The token is missing, wrong, or not enough for this."""


class Unavailable(PacelineError):
    """The store, Pub/Sub or the service cannot be used now. Trying again is safe."""


class _AboutJob(PacelineError):
    def __init__(self, message: str, job: Any = None) -> None:
        super().__init__(message)
        self.job = job


class IncompleteReply(_AboutJob):
    """A job succeeded, but its reply is cut off or has been pruned. `job` has what is left."""


class JobFailed(_AboutJob):
    """A job that was waited for is dead or cancelled. `job` has its cause and last reply."""


class UnknownTarget(InputError):
    """Neither the file nor any worker defines the target."""
