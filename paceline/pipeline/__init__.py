"""Hosts the engine across Pub/Sub: the function runs jobs, and the dispatcher wakes it."""
