"""Puts paths, counts and users' text into messages."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

_INVISIBLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def shown(path: Path, base: Path | None = None) -> str:
    """The path from `base` or the working folder if it lies there, else in full."""
    prefix = os.path.join(base or os.getcwd(), "")
    return str(path).removeprefix(prefix)


def visible(text: str) -> str:
    """One line in which nothing can steer a terminal or break XML. Tabs stay."""
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def first_few(names: Sequence[str], most: int = 3) -> str:
    """As in "a, b, c and 2 more"."""
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most} more" if len(names) > most else listed


def conditions(needs: tuple[str, ...]) -> str:
    return " and ".join(f"`{each}`" for each in needs)


def only_if(needs: tuple[str, ...]) -> str:
    return f", only if {conditions(needs)}" if needs else ""
