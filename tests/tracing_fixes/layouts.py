"""Lays a program out in other ways, with the same syntax tree but for docstrings."""

import ast
import re

from fxlint.source.tokens import tokens

_COMPOUND = re.compile(r"\s*(@|(if|elif|else|for|while|with|try|except|finally|def|class|match|case|async)\b)")


def without_docstrings(source):
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef)) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    return ast.unparse(tree) + "\n"


def crowded(source):
    """Simple statements are joined by semicolons, and a block of nothing else goes on its header's line."""
    lines = []
    for line in filter(str.strip, without_docstrings(source).splitlines()):
        if lines and _depth(line) == _depth(lines[-1]) and not (_COMPOUND.match(line) or _COMPOUND.match(lines[-1])):
            lines[-1] += f"; {line.strip()}"
        else:
            lines.append(line)
    for row in reversed(range(1, len(lines))):
        is_whole_block = _depth(lines[row - 1]) < _depth(lines[row]) > _depth("".join(lines[row + 1 : row + 2]))
        if is_whole_block and not _COMPOUND.match(lines[row]):
            lines[row - 1] += f" {lines.pop(row).strip()}"
    return "\n".join(lines) + "\n"


def spread(source):
    """Each function has a docstring, and a comment and a line break follow each opening bracket."""
    tree = ast.parse(without_docstrings(source))
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            node.body.insert(0, ast.Expr(ast.Constant("Calls nn.Linear(x) or torch.jit.script(self).")))
    text = ast.unparse(tree) + "\n"
    for token in reversed([each for each in tokens(text) if each.text in ("(", "[", "{")]):
        text = f"{text[: token.end]}  # at {token.end}\n{' ' * 20}{text[token.end :]}"
    return text


def _depth(line):
    return len(line) - len(line.lstrip())
