"""From a campaign file to a finished workflow: planning, supervision and execution."""
