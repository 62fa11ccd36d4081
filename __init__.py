"""Validation campaigns for weather and climate models."""

__version__ = "0.1.0"
