"""The errors that users are meant to read. Any other exception is a bug."""


class ProbworksError(Exception):
    """Bad input or set-up. The message says where, what was found and what to do."""

    exit_code = 2


class NoVerdictError(ProbworksError):
    """The input was understood, but it allows neither a pass nor a failure."""

    exit_code = 3
