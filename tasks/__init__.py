"""The steps of a campaign, each one FireWorks task: read, call, record."""
