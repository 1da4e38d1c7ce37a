"""Turns a NumPy float into Python's, which is the same number."""

import ast

from fxlint.findings import Declined, Fix
from fxlint.index.uses import dotted_name, parts_of
from fxlint.knowledge import arrays
from fxlint.program import dataflow
from fxlint.rewrite import proofs
from fxlint.rewrite.changes import Code
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.trace.arguments import numpy_kind
from fxlint.trace.values import Config, Const, Parameter, Tensor


def python_float(place: Place) -> Fix | None:
    """`x / np.sqrt(d)` becomes `x / float(np.sqrt(d))`."""
    parts = [part.value if type(part) is ast.keyword else part for part in syntax.children(place.node)]
    kinds = {part: _kinds(place, part) for part in parts if isinstance(part, ast.expr)}
    floats = [part for part, found in kinds.items() if found and found <= set(arrays.FLOATS)]
    for part in floats:
        _check_stays_a_number(place, part, set())
        place.replace(part, Code(f"{place.builtin('float')}($0)", part))
        if arrays.FLOAT_OR_ARRAY in kinds[part]:
            place.draft.risks.append(f"{syntax.quoted(part)} may be an array, of which `float` makes no number")
    return place.draft.fix("Make it a Python `float`") if floats else None


def _kinds(place: Place, node: ast.expr) -> set[str]:
    values = [each for each in place.values(node) if not (isinstance(each, Const) and type(each.value) is float)]
    return {each.hint.name if isinstance(each, Config) and each.hint else "" for each in values}


def _check_stays_a_number(place: Place, node: ast.expr, seen: set[str]) -> None:
    """`float` would take a tensor in its place out of the gradient, or fail."""
    cls, draft, function = place.function.owner, place.draft, place.function.node
    if isinstance(node, ast.Attribute) and cls and place.is_self(node.value):
        held = proofs.settled_values(draft, place.trace.models, cls, node.attr)
        if held is None or any(isinstance(each, (Tensor, Parameter)) for each in held):
            raise Declined(f"{syntax.quoted(node)} is also assigned elsewhere, and may then be a tensor")
        if not all(isinstance(each, Const) or numpy_kind(each) or getattr(each, "plain", False) for each in held):
            draft.risks.append(f"{syntax.quoted(node)} may also be a tensor")
    elif isinstance(node, ast.Name) and node.id in dataflow.scope_names(function) - seen:
        seen.add(node.id)
        values = [syntax.assigned_to(place.file, each) for each in syntax.stores_to(function, node.id)]
        if None in values or any(each.arg == node.id for each in dataflow.parameters_of(function)):
            draft.risks.append(f"other callers may pass a tensor as `{node.id}`")
        for value in filter(None, values):
            _check_stays_a_number(place, value, seen)
    elif isinstance(node, ast.Attribute) and not place.library_name(node):
        draft.risks.append(f"{syntax.quoted(node)} may also be a tensor")
    elif isinstance(node, ast.Call):
        for read in (each for each in node.args if dotted_name(each).startswith("self.")):
            for each in proofs.rebindings(draft, cls, tuple(parts_of(dotted_name(read))[1:])) if cls else ():
                draft.risks.append(f"{proofs.who(each)} may make {syntax.quoted(read)} several numbers")
    else:
        for part in (each for each in syntax.children(node) if isinstance(each, ast.expr)):
            _check_stays_a_number(place, part, seen)
