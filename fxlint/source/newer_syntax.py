"""Restates syntax that is newer than the running Python in older syntax, with all other code in the same place."""

import ast
import keyword
import re
import sys
from collections.abc import Iterator
from itertools import dropwhile, takewhile
from typing import NamedTuple

from fxlint.source.tokens import Token, tokens

_STRING_OPENING = re.compile(r"""(\w*)(\"\"\"|'''|"|')""")


class Change(NamedTuple):
    start: int
    end: int
    replacement: str
    is_exact: bool = True
    """Whether the older syntax still shows what the code reads and gives."""


def lower(text: str) -> tuple[str, list[int]]:
    """The older text, and the rows on which it means something else."""
    code = [token for token in tokens(text) if token.kind != "comment"]
    code += [Token("newline", "\n", len(text), len(text), 0)] * 3
    changes: list[Change] = []
    openings: dict[int, int] = {}
    for at, token in enumerate(code[:-3]):
        changes += _changes(code, at, openings.get(token.depth, 0))
        openings[token.depth + 1] = at
    pieces, copied, row, inexact_rows = [], 0, 1, []
    for start, end, replacement, is_exact in sorted(changes):
        if start >= copied:
            pieces += [text[copied:start], replacement]
            row += text.count("\n", copied, end)
            copied = end
            if not is_exact:
                inexact_rows.append(row)
    return "".join(pieces) + text[copied:], inexact_rows


def _changes(code: list[Token], at: int, opening: int) -> Iterator[Change]:
    """The changes that the token `at` calls for. `opening` is the bracket that it is in, if any."""
    token, after = code[at], code[at + 1]
    starts_statement = token.depth == 0 and code[at - 1].text in ("\n", ";", ":")
    if token.kind == "string":
        yield from _interpolated_string(token)
    elif token.text in ("def", "class") and code[at + 2].text == "[":
        yield from _type_parameters(code, at + 2)
    elif token.text == "type" and starts_statement and after.kind == "name" and not keyword.iskeyword(after.text):
        yield from _type_alias(code, at)
    elif token.text == "lazy" and starts_statement and after.text in ("import", "from"):
        yield Change(token.start, after.end, after.text.ljust(after.end - token.start))
    elif token.text == "except":
        yield from _except_clause(code, at)
    elif token.text in ("*", "**") and token.depth and _is_newer_unpacking(code, at, opening):
        yield _overwrite(token, "~")._replace(is_exact=False)


def type_parameter_names(header: str) -> set[str]:
    """Those that `def f[T]` or `class C[T]` declares. Before Python 3.12 the tree does not hold them."""
    code = (token for token in tokens(header) if token.kind != "comment")
    named = dropwhile(lambda token: token.kind == "name", code)
    if getattr(next(named, None), "text", "") != "[":
        return set()
    names, is_first = set(), True
    for token in takewhile(lambda token: token.depth, named):
        if is_first and token.kind == "name":
            names.add(token.text)
        is_first = (token.text, token.depth) == (",", 1) or (is_first and token.kind != "name")
    return names


def _overwrite(token: Token, replacement: str) -> Change:
    """Keep the token's lines and its width in UTF-8, which is how `ast` counts columns."""
    blank = "\n".join(" " * len(line.encode()) for line in token.text.split("\n"))
    return Change(token.start, token.end, replacement + blank[len(replacement.encode()) :])


def _closing(code: list[Token], opening: int) -> int:
    return next((at for at in range(opening + 1, len(code)) if code[at].depth <= code[opening].depth), opening)


def _type_parameters(code: list[Token], opening: int) -> Iterator[Change]:
    """`def f[T](x)` becomes `def f(   x)`, and `class C[T]:` becomes `class C( ):`."""
    closing = _closing(code, opening)
    yield _overwrite(code[opening], "(")
    yield from (_overwrite(token, "") for token in code[opening + 1 : closing])
    if code[closing + 1 : closing + 2] and code[closing + 1].text == "(":
        yield from (_overwrite(token, "") for token in code[closing : closing + 2])
    else:
        yield _overwrite(code[closing], ")")


def _type_alias(code: list[Token], at: int) -> Iterator[Change]:
    """`type A = B` becomes `A      = B`, and `type A[T] = B` becomes `A:    [ ] = B`."""
    word, name, following = code[at : at + 3]
    is_generic = following.text == "["
    target = name.text + (":" if is_generic else " ").ljust(name.start - word.start)
    yield Change(word.start, name.end, target, is_exact=False)
    if is_generic:
        yield from (_overwrite(token, "") for token in code[at + 3 : _closing(code, at + 2)])


def _except_clause(code: list[Token], at: int) -> Iterator[Change]:
    """`except* A` loses its star, and `except A, B` becomes `except A| B`."""
    if code[at + 1].text == "*" and sys.version_info < (3, 11):
        yield _overwrite(code[at + 1], "")
    for index in range(at + 1, len(code)):
        token = code[index]
        if token.depth == 0 and token.text in (":", "\n"):
            return
        if token.depth == 0 and token.text == ",":
            yield _overwrite(token, "" if code[index + 1].text == ":" else "|")


def _is_newer_unpacking(code: list[Token], at: int, opening: int) -> bool:
    """Whether the star is that of `[*x for x in y]`, `x[*y]` or `*args: *Ts`."""
    if opening == at - 1:
        inside = range(at, _closing(code, opening))
        if any(code[index].text == "for" and code[index].depth == code[at].depth for index in inside):
            return True
    if sys.version_info >= (3, 11) or code[at - 1].text not in ("[", ",", ":"):
        return False
    target = code[opening - 1]
    has_target = target.text in (")", "]", "}") or (target.kind == "name" and not keyword.iskeyword(target.text))
    return code[at - 1].text == ":" or (code[opening].text == "[" and has_target and target.text != "case")


def _interpolated_string(token: Token) -> Iterator[Change]:
    """Keep the embedded expressions if a change of prefix or quotes is enough. Else embed an unknown name."""
    opening = _STRING_OPENING.match(token.text)
    if not opening or not set(opening[1].lower()) & {"f", "t"}:
        return
    prefix, quote = opening[1].lower().replace("t", "f"), opening[2]
    body = token.text[opening.end() : -len(quote)]
    other_quote = quote.translate({ord("'"): '"', ord('"'): "'"})
    for candidate in (token.text, prefix + quote + body + quote, prefix + other_quote + body + other_quote):
        if _is_one_string(candidate):
            if candidate != token.text:
                yield Change(token.start, token.end, candidate, is_exact="t" not in opening[1].lower())
            return
    *earlier, last = _overwrite(token, "").replacement.split("\n")
    padding = "\\\n" * len(earlier) + last[:-1] if earlier else last[6:]
    yield Change(token.start, token.end, 'f"{_}' + padding + '"', is_exact=False)


def _is_one_string(code: str) -> bool:
    try:
        return isinstance(ast.parse(code, mode="eval").body, (ast.JoinedStr, ast.Constant))
    except (SyntaxError, ValueError):
        return False
