"""How a study says no to an annotator's request."""


class RefusedError(Exception):
    """A request that breaks the rules. The annotator reads the message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
