"""What is wrong with a study, or worth knowing about it."""
