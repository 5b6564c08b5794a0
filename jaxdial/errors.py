"""The exception for mistakes that the user can mend."""


class JaxdialError(ValueError):
    """Bad input or settings. The message names the cause and, where there is one, the cure."""
