"""The server, and the way of an annotator through any task."""
