"""Runs one job. Start at `action.py`: each kind of target implements it in a folder here."""
