"""The table of operations is well formed."""

from collections import Counter
from pathlib import Path

from fxlint.knowledge import operations

SOURCE = Path(operations.__file__)
ROWS = [line.split() for line in SOURCE.with_suffix(".txt").read_text().splitlines()[1:]]


def test_each_operation_has_one_row():
    counts = Counter(name.rpartition(".")[2] for name, *_ in ROWS)
    assert [name for name, count in counts.items() if count > 1] == []


def test_no_word_is_misspelled():
    words = {word for _, *words in ROWS for word in words} - {f"plain-from-{position}" for position in range(4)}
    assert [word for word in words if f'"{word}"' not in SOURCE.read_text()] == []
