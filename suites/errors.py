"""What tests, models and scores raise, under SciUnit's names."""


class Error(Exception):
    """A test, model or score was used wrongly."""


class ObservationError(Error):
    """The observation does not suit the test."""


class ParametersError(Error):
    """The parameters do not suit the test."""


class InvalidScoreError(Error):
    """The value does not suit the kind of score, or the score does not suit the test."""


class CapabilityError(Error):
    """The model cannot do what the test asks. Judging turns this into N/A."""
