"""Gathering a campaign's records into its report. Each module fills one part of the page."""
