"""The launchpad, the embedded server and the records kept in MongoDB."""
