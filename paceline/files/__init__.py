"""Reads CSV, xlsx and JSON files as records. Start at `read.py`."""
