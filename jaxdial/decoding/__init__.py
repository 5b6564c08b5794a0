"""A conversation in, ranked replies out: the search and the scorer at the level of text."""
