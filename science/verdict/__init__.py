"""The calibrated rule: a verdict with a stated false-alarm rate, and the ensemble's diagnosis."""
