"""How a request to the API server fails."""

from devenv.errors import Breakage, Failure


class ApiError(Failure):
    """The server answered, and refused."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason


class UnknownKind(Failure):
    def __init__(self, api_version: str, kind: str, cure: str = "") -> None:
        super().__init__(f'no matches for kind "{kind}" in version "{api_version}"', cure)


class Unreachable(Breakage):
    """The server did not answer."""


def is_throttled(error: BaseException) -> bool:
    """Whether flow control, or a watch cache that is still filling, turned a request away.

    The server has not acted on it, so any verb may try again. A disruption budget's 429 is a
    refusal.
    """
    is_429 = isinstance(error, ApiError) and error.status == 429
    return is_429 and any(words in str(error) for words in ("try again", "(re)initializing"))
