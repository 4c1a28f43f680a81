"""Learns a limit from throttles that no reported quota explains. Start at `learned.py`.

A throttle stops the lane until a probe is accepted. The burst before and the length of the stop
give an estimate of the limit: a window, a rate, a cap or a lockout, each in its own module. The
estimate paces the lane through `opens_at`, and now and then tests whether it could go faster.

In this package, a refusal is a throttle or a 503.
"""
