"""Learns a limit from throttles that no reported quota explains. Start at `learned.py`.

A throttle stops the lane until a probe is accepted. The estimate of the limit is then the
likeliest common limiter that would have given every answer so far (`catalogue.py`), or else is
measured from the burst before and the length of the stop. It is a window, a rate, a cap or a
lockout, each in its own module. The estimate paces the lane through `opens_at`, and now and then
tests whether it could go faster. `longer_limit.py` follows a second limit behind it.

In this package, a refusal is a throttle or a 503.
"""
