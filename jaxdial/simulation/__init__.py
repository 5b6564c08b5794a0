"""Models that answer a corpus, or each other, and the figures of what they said."""
