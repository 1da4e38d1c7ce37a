"""Mistakes in how fxlint was called or configured."""

from collections.abc import Iterable


class UsageError(Exception):
    """A bad path, selector, setting, rule pack or baseline. The message is one line that names the cause."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence to append that offers the closest choice, or nothing if none is close."""
    from difflib import get_close_matches

    spelled = {choice.lower(): choice for choice in choices}
    closest = get_close_matches(word.lower(), spelled, n=1)
    return f" Did you mean `{spelled[closest[0]]}`?" if closest else ""
