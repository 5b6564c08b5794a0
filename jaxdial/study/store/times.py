"""A stored time, in seconds since 1970, as the exports write it."""

from datetime import UTC, datetime


def timestamp(seconds: float | None) -> str | None:
    """ISO 8601 in UTC, to the second, or None for what has not happened."""
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
