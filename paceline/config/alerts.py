"""The `[alerts]` table of `paceline.toml`."""

from msgspec import Struct

from paceline.base.tables import Duration, Seconds, Text


class AlertSettings(Struct, frozen=True):
    target: Text | None = None
    """Gets each notice as a job. Without one, alerts are only shown."""
    dead_letters_quiet: Duration = Seconds(600)
    """Dead letters have stopped growing once there has been no new one for this long."""
