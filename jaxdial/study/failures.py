"""Replies that a system failed to give, with their causes, for the owner's eyes."""

import sqlite3
import time

_LONGEST_CAUSE = 500


def record_failure(database: sqlite3.Connection, conversation: str, cause: str) -> None:
    """Count a failed reply in the conversation with this id, keep its `cause`, and commit."""
    # A cause may quote a server, whose text need not be valid Unicode.
    cause = cause[:_LONGEST_CAUSE].encode(errors="replace").decode()
    with database:
        database.execute(
            "UPDATE conversations SET failures = failures + 1 WHERE id = ?", [conversation]
        )
        database.execute(
            "INSERT INTO failed_replies (conversation, cause, failed_at) VALUES (?, ?, ?)",
            [conversation, cause, time.time()],
        )
