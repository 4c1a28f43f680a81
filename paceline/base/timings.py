"""The timings on which runners, the maintenance loop and workers must agree.

Those that guard a lease are derived from its length, so that they change together.
"""

from typing import Final

LEASE_S: Final = 10.0
"""How long a claim lasts unless it is renewed. A job whose lease expires goes back in line."""
RENEW_EVERY_S: Final = LEASE_S / 4
WAKE_UP_PATIENCE_S: Final = 3 * LEASE_S / 10
"""How long a due lane is left to the runner that was woken for it, before another is woken."""
MAX_PERMIT_WAIT_S: Final = LEASE_S / 10
"""A runner waits this long for a lane's next permit. After a longer wait, it is woken again."""

FUNCTION_TIMEOUT_S: Final = 540
MAX_CALL_S: Final = 480
"""The longest timeout that a target can have and still run in the function."""
