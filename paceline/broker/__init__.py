"""Pub/Sub: the client, the topics and the format of messages."""
