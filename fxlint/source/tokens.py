"""A forgiving scanner for any version of Python. `tokenize` knows only the version that runs it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

Kind = Literal["name", "number", "string", "operator", "comment", "newline"]

_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*)
    | (?P<newline>\n)
    | (?P<string>(?P<prefix>(?i:[bfrtu]|[bft]r|r[bft]))?(?P<quote>\"\"\"|'''|"|'))
    | (?P<number>\.?[0-9](?:[eE][-+]|[\w.])*)
    | (?P<name>[\w\x80-\U0010ffff]+)
    | \\\n
    | (?P<operator>\*\*|\S)""",
    re.VERBOSE,
)
_KINDS: dict[str | None, Kind] = {"name": "name", "number": "number", "operator": "operator", "comment": "comment"}
_LITERAL_PART = re.compile(r"""\\N\{[\w -]+\}|\\[^{}]|[{}\n"']""")
_MAX_NESTED_STRINGS = 150


class Token(NamedTuple):
    kind: Kind
    text: str
    start: int
    end: int
    depth: int
    """The number of brackets around the token. A bracket is outside itself."""


def tokens(text: str, at: int = 0, nested_strings: int = 0) -> Iterator[Token]:
    """A string is one token, whatever it embeds. Line ends inside brackets are left out."""
    depth = 0
    while match := _TOKEN.search(text, at):
        start, at = match.span()
        if match.lastgroup == "string":
            at = _string_end(text, at, (match["prefix"] or "").lower(), match["quote"], nested_strings)
            yield Token("string", text[start:at], start, at, depth)
        elif match.lastgroup == "newline":
            if depth <= 0:
                yield Token("newline", "\n", start, at, 0)
        elif match.lastgroup:
            depth -= match[0] in ")]}"
            yield Token(_KINDS[match.lastgroup], match[0], start, at, depth)
            depth += match[0] in "([{"


def _string_end(text: str, at: int, prefix: str, quote: str, nested_strings: int) -> int:
    has_fields = ("f" in prefix or "t" in prefix) and nested_strings < _MAX_NESTED_STRINGS
    open_specs = 0
    while part := _LITERAL_PART.search(text, at):
        start, at = part.span()
        if text.startswith(quote, start):
            return start + len(quote)
        if part[0] == "\n" and len(quote) == 1 and not open_specs:
            return start
        if has_fields and part[0] == "}" and open_specs:
            open_specs -= 1
        elif has_fields and part[0] == "{":
            if text.startswith("{", at) and not open_specs:
                at += 1
                continue
            ends = (t for t in tokens(text, at, nested_strings + 1) if t.depth < 0 or (t.text, t.depth) == (":", 0))
            end = next(ends, None)
            if end is None:
                break
            at = end.end
            open_specs += end.text == ":"
    return len(text)


@lru_cache(maxsize=16)
def squeezed(code: str) -> str:
    """Code without its comments and white space."""
    return "".join("".join(token.text.split()) for token in tokens(code) if token.kind != "comment")
