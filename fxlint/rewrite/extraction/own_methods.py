"""Lets moved code call a method that has no use for its object, through the class."""

import ast

from fxlint.program.classes import decorator_names, self_name
from fxlint.program.definitions import Function
from fxlint.rewrite import torchscript
from fxlint.rewrite.changes import Decorate, Unbind
from fxlint.rewrite.place import Place
from fxlint.source import syntax


def through_the_class(place: Place, receiver: ast.Name) -> str | None:
    """What can stand for the `self` of `self.method(...)`. The method is made static if need be."""
    callee, cls = place.parent(receiver), place.function.owner
    call = place.parent(callee) if callee else None
    if not (cls and isinstance(callee, ast.Attribute) and isinstance(call, ast.Call) and place.is_self(receiver)):
        return None
    if call.func is not callee:
        return None
    method = cls.own_method(callee.attr)
    if not (method and _ignores_its_object(method)) or place.symbols.lookup(place.scope, cls.name) is not cls:
        return None
    if any(callee.attr in each.bindings for each in place.symbols.family(cls) if each is not cls):
        return None
    draft = place.draft
    draft.risks += [f"{each.place} may replace `{callee.attr}`" for each in draft.writes(cls, callee.attr)]
    torchscript.may_reject(place, "cannot call a method through its class")
    if isinstance(method.node, ast.FunctionDef) and not method.node.decorator_list:
        draft.add(Decorate(place.file, method.node, place.builtin("staticmethod")))
        draft.add(Unbind(place.file, method.node))
        draft.risks.append(f"`{callee.attr}` becomes a static method")
    return cls.name


def _ignores_its_object(method: Function) -> bool:
    if decorators := decorator_names(method.node):
        return decorators == ["staticmethod"]
    names = syntax.names_by_id(method.node)
    return (
        bool(method.node.args.args)
        and not method.node.args.posonlyargs
        and not {self_name(method.node), "super"} & set(names)
    )
