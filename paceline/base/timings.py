"""The timings on which runners, the maintenance loop and workers must agree.

Those that guard a lease are derived from its length, so that they change together.
"""

from typing import Final

LEASE_S: Final = 10.0
"""How long a claim lasts unless it is renewed. A job whose lease expires goes back in line."""
RENEW_EVERY_S: Final = LEASE_S / 4
EXPIRY_GRACE_S: Final = 2 * RENEW_EVERY_S
"""After an outage or a sleep, runners get this long to renew before any lease is expired."""

MAINTENANCE_EVERY_S: Final = LEASE_S / 10
"""The maintenance loop looks at the store this often, even if nothing wakes it."""
LONGEST_GAP_S: Final = 4 * MAINTENANCE_EVERY_S
"""A loop that was away for longer assumes that runners could not renew their leases either."""

WAKE_UP_PATIENCE_S: Final = 3 * LEASE_S / 10
"""How long a due lane is left to the runner that was woken for it, before another is woken."""
MAX_PERMIT_WAIT_S: Final = LEASE_S / 10
"""A runner waits this long for a lane's next permit. After a longer wait, it is woken again."""
WAKE_UP_LEAD_S: Final = 0.7 * MAX_PERMIT_WAIT_S
"""A wake-up is published this early, so that the runner is waiting when the permit comes."""

DISPATCHER_HEARTBEAT_S: Final = LEASE_S / 2
"""How often a dispatcher, or an embedded Scheduler, records that it is alive."""
STALLED_AFTER_S: Final = 4 * DISPATCHER_HEARTBEAT_S
WORKER_HEARTBEAT_S: Final = LEASE_S / 5
WORKER_LOST_AFTER_S: Final = LEASE_S + WORKER_HEARTBEAT_S
"""A little over a lease, so that a lost worker's jobs are already on their way elsewhere."""

FUNCTION_TIMEOUT_S: Final = 540
MAX_CALL_S: Final = 480
"""The longest timeout that a target can have and still run in the function."""


GATHER_S: Final = 0.05
"""Jobs that arrive while their lane is being served wait this long for others to join them."""

ATTEND_EVERY_S: Final = 2.0
"""How often a `send` records that it is still watching its run."""
