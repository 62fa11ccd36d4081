"""Jinja templates: ICON configuration, starter campaigns, job scripts and report pages."""
