"""Learns a limit from throttles that no reported quota explains. `learned.py` lists the rules.

In this package, a refusal is a throttle or a 503.
"""
