"""Turns a NumPy float into Python's, which is the same number."""

import ast

from fxlint.findings import Fix
from fxlint.knowledge import arrays
from fxlint.rewrite.changes import Code
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.trace.values import Config, Const


def python_float(place: Place) -> Fix | None:
    """`x / np.sqrt(d)` becomes `x / float(np.sqrt(d))`."""
    parts = [part.value if type(part) is ast.keyword else part for part in syntax.children(place.node)]
    kinds = {part: _kinds(place, part) for part in parts if isinstance(part, ast.expr)}
    floats = [part for part, found in kinds.items() if found and found <= set(arrays.FLOATS)]
    for part in floats:
        place.replace(part, Code(f"{place.builtin('float')}($0)", part))
        if arrays.FLOAT_OR_ARRAY in kinds[part]:
            place.draft.risks.append(f"{syntax.quoted(part)} may be an array, of which `float` makes no number")
    return place.draft.fix("Make it a Python `float`") if floats else None


def _kinds(place: Place, node: ast.expr) -> set[str]:
    values = [each for each in place.values(node) if not (isinstance(each, Const) and type(each.value) is float)]
    return {each.hint.name if isinstance(each, Config) and each.hint else "" for each in values}
