"""What produced a verdict: its trace, its differences from another, its files, its crate."""
