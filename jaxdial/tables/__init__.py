"""A file of any format in, located records out."""
