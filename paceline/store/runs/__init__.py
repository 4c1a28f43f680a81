"""Runs: recording a file's rows as jobs, and reading how they went."""
