"""probtest's commands, under their own names, flags and exit codes."""
