"""Reads one page of a list: its records, and where the next page is. Pure."""
