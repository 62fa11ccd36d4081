"""Evaluating models that fill in hidden tokens of a space-time cube, in AtmoRep's modes."""
