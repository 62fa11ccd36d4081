"""Forecast verification. `api` gathers the public names."""
