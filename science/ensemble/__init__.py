"""Perturbed ensembles: their stats tables, tolerances and verdicts."""
