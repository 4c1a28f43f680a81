"""Fetches: starting one, saving its pages, ending it, and reading its records."""
