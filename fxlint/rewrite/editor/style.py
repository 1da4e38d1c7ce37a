"""How a file is written, for new code to follow. Importing this module does not load LibCST."""

from fxlint.source.file import SourceFile


def prefers_double_quotes(file: SourceFile) -> bool:
    return file.text.count('"') >= file.text.count("'")
