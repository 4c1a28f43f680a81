"""Reads an API's reply: whether the call worked, and what it says about the quota.

Start at `read.py`. See docs/replies.md.
"""

from paceline.replies.read import MAX_WAIT_S, read_reply
from paceline.replies.reply import Outcome, Quota, Reply
from paceline.replies.rules import Rule

__all__ = ["MAX_WAIT_S", "Outcome", "Quota", "Reply", "Rule", "read_reply"]
