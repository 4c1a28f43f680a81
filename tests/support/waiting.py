import time


def wait_until(condition, timeout=45):
    """Returns the condition's first true value. The timeout guards against hangs, not slowness."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {timeout} s"
        time.sleep(0.05)
    return value
