"""Tokens for the REST API and the dashboard. Only their hashes are kept."""

from sqlalchemy import Column, Double, Index, Table, Text

from paceline.store.schema.base import metadata, required

tokens = Table(
    "tokens",
    metadata,
    Column("name", Text, primary_key=True),
    required("hash", Text),
    required("access", Text),
    required("created_at", Double),
    Index("tokens_by_hash", "hash", unique=True),
)

# The dashboard links that `paceline up` has printed, and that nobody has opened yet.
sign_in_links = Table(
    "sign_in_links",
    metadata,
    Column("hash", Text, primary_key=True),
    required("expires_at", Double),
)
