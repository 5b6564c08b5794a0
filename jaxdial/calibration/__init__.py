"""Scores with each annotator's bias removed. JAX is imported only once there are ratings to fit."""
