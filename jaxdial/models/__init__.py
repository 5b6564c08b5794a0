"""Models that offer `start` and `step` to the search."""
