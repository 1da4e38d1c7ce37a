"""The ways in which a file can be refused."""

from fxlint.findings import Position

FILE_START = Position(1, 1)


class SourceError(Exception):
    """A file that cannot be read, decoded or parsed, or that is past a limit."""

    def __init__(self, message: str, position: Position = FILE_START) -> None:
        super().__init__(message)
        self.position = position


class UnreadableError(SourceError):
    """A file that cannot be read, or is not text."""


class ParseError(SourceError):
    """Text that is not Python."""


class LimitError(SourceError):
    """A file that is too large or too deeply nested."""


class EditError(Exception):
    """An edit that the saved form of a file cannot take."""
