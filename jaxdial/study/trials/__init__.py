"""The tasks `rate` and `compare`, in which people judge replies from a file."""
