"""Capabilities, models, tests, scores and the matrix."""
