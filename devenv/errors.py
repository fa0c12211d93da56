"""The three ways in which devenv's work ends badly, each with its exit code."""


class DevenvError(Exception):
    """A problem told in the user's terms: what happened, and what to do about it."""

    exit_code = 1

    def __init__(self, message: str, cure: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.cure = cure

    def __str__(self) -> str:
        return f"{self.message}\n{self.cure}" if self.cure else self.message


class Failure(DevenvError):
    """An install, a wait or a check did not succeed on a working cluster."""


class Timeout(Failure):
    """A wait ran out. Nothing refused anything."""


class BadInput(DevenvError):
    """A command line or a file is wrong."""

    exit_code = 2


class Breakage(DevenvError):
    """The host or the cluster broke."""

    exit_code = 3
