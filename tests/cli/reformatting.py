"""Random changes to the layout of source that leave its meaning alone."""

import io
import itertools
import tokenize


def comments_in(text):
    return [token.string for token in _tokens(text) if token.type == tokenize.COMMENT]


def reformatted(text, rng):
    """`text` with other indentation, and with spaces, line breaks and numbered comments between its tokens."""
    lines = text.splitlines(keepends=True)
    numbers = itertools.count()
    unit = rng.choice(["    ", "  ", "\t"])
    rate = rng.choice([0.05, 0.3])
    pieces, depth, level, starts_line, previous = [], 0, 0, True, None
    for token in _tokens(text):
        kind = tokenize.tok_name[token.type]
        level += (kind == "INDENT") - (kind == "DEDENT")
        if kind in ("INDENT", "DEDENT", "ENDMARKER"):
            continue
        same_row = previous and previous.end[0] == token.start[0]
        gap = lines[token.start[0] - 1][previous.end[1] : token.start[1]] if same_row else " "
        is_lucky = rng.random() < rate and not (previous and previous.type == tokenize.COMMENT)
        if starts_line:
            gap = "" if kind == "NL" else unit * level
            if is_lucky and kind != "NL":
                gap = rng.choice(["\n", f"{gap}# above {next(numbers)}\n"]) + gap
        elif is_lucky and kind == "NEWLINE":
            gap = f"  # after {next(numbers)} \u00e9"
        elif is_lucky and depth:
            gap = rng.choice(["\n", f"  # inside {next(numbers)}\n"]) + unit * (level + 1)
        elif is_lucky and kind != "COMMENT" and rng.random() < 0.3:
            gap = rng.choice(["  ", " \\\n" + unit * (level + 1)])
        pieces += [gap, token.string]
        depth += (token.string in ("(", "[", "{")) - (token.string in (")", "]", "}")) if kind == "OP" else 0
        starts_line, previous = kind in ("NEWLINE", "NL"), token
    return "".join(pieces)


def saved(text, rng):
    """`text` as bytes, with some line end, with or without a BOM and a final line end."""
    text = rng.choice([text, text.rstrip("\n")]).replace("\n", rng.choice(["\n", "\r\n"]))
    return text.encode(rng.choice(["utf-8", "utf-8-sig"]))


def _tokens(text):
    """With each f-string as one token, as before Python 3.12."""
    openings = []
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        kind = tokenize.tok_name[token.type]
        if kind == "FSTRING_START":
            openings.append(token.start)
        elif kind == "FSTRING_END":
            start = openings.pop()
            token = token._replace(start=start, string=_between(text.splitlines(keepends=True), start, token.end))
        if not openings:
            yield token


def _between(lines, start, end):
    text = "".join(lines[start[0] - 1 : end[0]])
    return text[start[1] : len(text) - len(lines[end[0] - 1]) + end[1]]
