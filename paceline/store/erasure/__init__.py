"""Erases everything that the store holds of one key. `tables.py` says how, for each table."""
