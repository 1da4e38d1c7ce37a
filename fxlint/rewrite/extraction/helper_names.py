"""Names that say what a helper does, and then where it is used."""

import ast
import re
from collections.abc import Sequence

from fxlint.program import dataflow
from fxlint.program.classes import last_name
from fxlint.rewrite.draft import snake_case
from fxlint.rewrite.extraction.inputs import Input
from fxlint.rewrite.extraction.region import Region
from fxlint.source import syntax

_MEASURES = {"shape": "shape", "size": "shape", "dim": "rank", "ndim": "rank", "dtype": "dtype", "numel": "size"}
_VERBS = {
    **dict.fromkeys(("to", "type", "type_as", "float", "half", "double", "long", "int", "bool"), "cast"),
    **dict.fromkeys(("where", "tensor", "as_tensor", "zeros", "ones", "zeros_like", "ones_like", "contiguous"), ""),
    **{"cat": "extend", "view": "reshape", "mean": "average"},
}
"""For functions whose own name is no verb."""
_MAX_LENGTH = 48


def names_for(region: Region, inputs: Sequence[Input]) -> list[str]:
    place, first, subjects = region.place, region.nodes[0], [each.name for each in inputs]
    around = place.parent(first)
    is_assigned = isinstance(around, ast.Assign) and region.expression
    results = dataflow.bound_in(getattr(around, "targets", ())) if is_assigned else list(region.outputs)
    called = [last_name(n) for n in region.walk() if isinstance(n, ast.Call) and last_name(n) not in _MEASURES]
    if results:
        verb = _updating_verb(region) if set(results) <= set(subjects) else "compute"
        stem = f"{verb}_{'_'.join(results[:3])}"
    elif region.returns:
        stem = f"compute_{'result' if place.function.name in ('forward', '<lambda>') else place.function.name}"
    elif isinstance(first, ast.stmt):
        kinds = set(map(type, region.walk()))
        is_check = bool(kinds & {ast.Assert, ast.Raise}) or not kinds & {ast.Assign, ast.AugAssign}
        measured = [_MEASURES[n.attr] for n in region.walk() if isinstance(n, ast.Attribute) and n.attr in _MEASURES]
        measured += ["type"] * ("isinstance" in called)
        telling = [each for each in subjects if len(each) > 1][:1]
        tests = [each for each in called if each not in ("any", "all", "print")]
        is_short = len(subjects[0]) == 1
        checked = (measured[:1] or telling or [subjects[0], *tests[:1]]) if is_short else [subjects[0], *measured[:1]]
        stem = f"check_{'_'.join(checked)}" if is_check else f"update_{subjects[0]}"
    else:
        stem = _operation_name(first, subjects[0], inputs)
    if not stem.startswith(("check_", "compute_")) and (decider := _decider(first, stem, inputs)):
        stem = f"{stem}_by_{decider}"
    if mode := _mode(region):
        stem = f"{stem}_for_{mode}"
    words, owner = snake_case(stem).split("_"), place.function.owner
    details = [
        f"from_{each}" if results else f"and_{each}"
        for each in subjects
        if f"_{snake_case(each)}_" not in f"_{'_'.join(words)}_"
    ]
    details += [f"with_{each}" for each in called if each and each not in words]
    details = [*details[:3], *([f"in_{owner.name}"] if owner else []), f"in_{place.function.name}"]
    names = [re.sub("_+", "_", snake_case(name)) for name in (stem, *(f"{stem}_{each}" for each in details))]
    return [names[0], *sorted(names[1:], key=lambda name: len(name) > _MAX_LENGTH)]


def _decider(node: ast.AST, stem: str, inputs: Sequence[Input]) -> str:
    """What a branch goes by: a measure, or a variable that the name lacks."""
    test = syntax.walk(node.test) if isinstance(node, (ast.If, ast.IfExp, ast.While)) else ()
    measured = [_MEASURES[each.attr] for each in test if isinstance(each, ast.Attribute) and each.attr in _MEASURES]
    tested = [each.name for each in inputs if len(each.name) > 1 and not set(each.uses).isdisjoint(test)]
    return next((each for each in (*measured, *tested) if snake_case(each) not in snake_case(stem)), "")


def _mode(region: Region) -> str:
    """`sum`, directly under `if self.pooling == "sum"`. The other arms tend to compute the same variables."""
    statement = syntax.statement_of(region.place.file, region.nodes[0])
    branch = region.place.parent(statement)
    test = branch.test if isinstance(branch, ast.If) and statement in branch.body else None
    text = (
        syntax.text_in(test.comparators[0])
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq)
        else None
    )
    return text if text and text.isascii() and text.isidentifier() else ""


def _updating_verb(region: Region) -> str:
    """`pad`, where all that a region assigns is the result of a function of that name."""
    assigned = [node.value for node in region.walk() if isinstance(node, (ast.Assign, ast.AugAssign))]
    verbs = {
        last_name(each) if isinstance(each, ast.Call) else "index" * isinstance(each, ast.Subscript)
        for each in assigned or region.nodes
    }
    is_whole = not any(isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store) for node in region.walk())
    verb = verbs.pop() if len(verbs) == 1 and is_whole else ""
    return _VERBS.get(verb, verb) or "update"


def _operation_name(node: ast.expr, subject: str, inputs: Sequence[Input]) -> str:
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Call):
        return f"{last_name(node.value)}_{node.attr}"
    if isinstance(node, ast.Call) and last_name(node):
        called = last_name(node)
        receiver = next((each.name for each in inputs if getattr(node.func, "value", None) in each.uses), None)
        if receiver and _VERBS.get(called, called):
            return f"{_VERBS.get(called, called)}_{receiver}"
        return f"make_{called}" if called[0].isupper() else f"{called}_of_{subject}"
    if isinstance(node, ast.Subscript):
        return f"index_{next((each.name for each in inputs if node.value in each.uses), subject)}"
    return f"{'choose' if isinstance(node, (ast.IfExp, ast.BoolOp)) else 'collect'}_{subject}"
