"""The automatic figures of replies, and their intervals."""
