"""Live calls: the user's own code waits for a lane's permits. Start at `call.py`."""
