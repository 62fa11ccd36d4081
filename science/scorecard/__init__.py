"""Verification results of several models, held against those of a reference."""
