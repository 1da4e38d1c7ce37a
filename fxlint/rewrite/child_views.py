"""What a sequence of pinned children must be like to stand in for the expression that gave the children."""

import ast

from fxlint.findings import Declined
from fxlint.knowledge import libraries
from fxlint.program.classes import last_name
from fxlint.program.dataflow import visible_locals
from fxlint.program.symbols import Symbols
from fxlint.source import syntax
from fxlint.trace.record import Frame

_DICT_VIEWS = frozenset({"items", "keys", "values"})
_BUILTINS = "all any enumerate filter iter len list map max min reversed set sorted sum tuple zip"
_READING_THROUGH = frozenset(
    {"functools.reduce", "itertools.chain", "itertools.islice", *(f"builtins.{name}" for name in _BUILTINS.split())}
)


def needs_iterator(symbols: Symbols, frame: Frame, view: ast.expr, this: str) -> bool:
    """Whether the sequence has to be passed to `iter`. Raises Declined if none can stand in for `view`.

    `children()` and its kin are used up as they are read, and code that gets hold of one may rely on that.
    """
    file, name = frame.scope.file, last_name(view)
    is_container = name in (this, "_modules") and not isinstance(view, ast.Call)
    is_plain_call = isinstance(view, ast.Call) and not (view.args or view.keywords)
    if not (is_container or (is_plain_call and name in libraries.CHILD_VIEWS | _DICT_VIEWS)):
        raise Declined("the children are taken with arguments, or under another name")

    def library_name(callee: ast.expr) -> str | None:
        is_local = ast.unparse(callee).partition(".")[0] in visible_locals(file, view)
        return None if is_local else symbols.library_name(callee, frame.scope)

    user = syntax.parent(file, view)
    is_sliced = isinstance(user, ast.Subscript) and name == this
    if isinstance(syntax.parent(file, user) if user and is_sliced else user, (ast.For, ast.comprehension, ast.Starred)):
        return False
    if isinstance(user, ast.Call) and library_name(user.func) in _READING_THROUGH:
        return False
    if is_container or not isinstance(user, (ast.Assign, ast.Call)):
        raise Declined("the children are not looped over where they are taken")
    if name in _DICT_VIEWS:
        return False
    if library_name(ast.Name("iter")) != "builtins.iter":
        raise Declined("the children are kept as an iterator, and `iter` means something else here")
    return True
