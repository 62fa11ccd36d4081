"""Timers: reading them from logs, and judging them over time."""
