"""Annotates what moves out of a function. TorchScript takes a bare parameter for a tensor, and trusts no other."""

import ast
from collections.abc import Sequence

from fxlint.knowledge import operations
from fxlint.knowledge.operations import Kind
from fxlint.program import dataflow
from fxlint.program.classes import decorator_names
from fxlint.program.definitions import Value
from fxlint.rewrite import torchscript
from fxlint.rewrite.extraction.inputs import Input
from fxlint.rewrite.place import Place
from fxlint.rewrite.torchscript import TENSOR, type_of
from fxlint.source import syntax
from fxlint.trace.values import Config, Traced

_SEEN_THROUGH = frozenset({"staticmethod", "classmethod", "property", "export", "script", "script_method", "wrap"})


def parameter(place: Place, each: Input) -> str:
    function = place.function_of(each.uses[0] if each.uses else place.node)
    name = each.argument if isinstance(each.argument, str) else None
    own = next((p for p in dataflow.parameters_of(function) if p.arg == name), None)
    is_rebound = bool(name and syntax.stores_to(function, name))
    declared = place.declaration(each.uses[0]) if own and each.uses else None
    if own and declared and not (is_rebound and not declared.optional and annotation(place, each.values)):
        written = place.draft.annotation(place.scope, declared, place.node)
        # TorchScript goes by the annotation, unless a test or an assignment has narrowed it.
        is_proven = written is not None and not (declared.optional or declared.name == "union" or is_rebound)
    elif own and not own.annotation and not is_rebound:
        written, is_proven = None, not syntax.has_type_comment(place.file, function)
    else:
        known = annotation(place, each.values)
        is_plain = {type_of(value) for value in each.values} == {TENSOR} and not is_annotated(place)
        written = None if is_plain else known
        is_proven = not torchscript.may_compile(place) or (
            (is_plain or known is not None) and torchscript.is_proven(place, next(iter(each.uses), None), each.values)
        )
    if not is_proven:
        torchscript.may_reject(place, f"may give {each.shown} another type than the moved code declares")
    return f"{each.name}: {written}" if written else each.name


def setting(place: Place, each: Input) -> str:
    """A constructor's parameter, which TorchScript does not read."""
    written = annotation(place, each.values)
    return f"{each.name}: {written}" if written else each.name


def returns(place: Place, values: Sequence[Value], *, is_final: bool = False) -> str:
    """The arrow and what follows. `is_final` says that the function returns the result in turn."""
    function = place.function.node
    if is_final and isinstance(function, ast.FunctionDef) and function.returns:
        written = place.draft.annotation(place.scope, place.hint(function.returns), place.node)
        if written is None:
            torchscript.may_reject(place, "may need the annotation of the result")
    else:
        written = annotation(place, values) if is_annotated(place) and not torchscript.may_compile(place) else None
    return f" -> {written}" if written else ""


def annotation(place: Place, values: Sequence[Value]) -> str | None:
    alike = {type_of(value) or value: value for value in values}
    written = {_annotation(place, value) for value in alike.values()}
    return written.pop() if len(written) == 1 else None


def is_annotated(place: Place) -> bool:
    function = place.function.node
    return bool(getattr(function, "returns", None)) or any(p.annotation for p in dataflow.parameters_of(function))


def check_finds_globals(place: Place) -> None:
    if set(decorator_names(place.function.node)) - _SEEN_THROUGH:
        torchscript.may_reject(place, "may not find a new global from a decorated function")


def _annotation(place: Place, value: Value) -> str | None:
    draft, scope = place.draft, place.scope
    if known := type_of(value):
        return draft.spelling(scope, known, place.node) if "." in known else known
    if isinstance(value, (Traced, Config)) and (written := draft.annotation(scope, value.hint, place.node)):
        return written
    if isinstance(value, Traced) and value.kind is Kind.JAGGED:
        if value.name.startswith("KeyedJaggedTensor"):
            return draft.spelling(scope, "torchrec.KeyedJaggedTensor", place.node)
        is_like_its_source = operations.JAGGED_RESULTS.get(value.name) is Kind.JAGGED
        return _annotation(place, value.args[0]) if value.args and is_like_its_source else None
    return None
