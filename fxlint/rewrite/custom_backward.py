"""Calls a custom autograd function through a wrapped function, which the tracer does not enter."""

import ast

from fxlint.budget import MAX_RETURN_DEPTH
from fxlint.findings import Declined, Fix
from fxlint.program import dataflow
from fxlint.program.classes import Class, last_name
from fxlint.program.definitions import Function, Value
from fxlint.rewrite import torchscript
from fxlint.rewrite.changes import Code
from fxlint.rewrite.draft import first_free, snake_case
from fxlint.rewrite.extraction import results
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.trace.record import LibraryCall, Trace
from fxlint.trace.values import Config, Const, Tensor, Traced, leaves


def wrap_apply(trace: Trace, call: LibraryCall, cls: Class) -> Fix:
    place = Place(trace, call.site)
    node, scope, draft = place.node, place.scope, place.draft
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute) or node.func.attr != "apply":
        raise Declined("`apply` is called under another name")
    named = node.func.value
    variables = {name.id for name in syntax.names_in(named, ast.Load)}
    if draft.symbols.resolve(named, scope) is not cls or variables & dataflow.visible_locals(place.file, node):
        raise Declined(f"{syntax.quoted(named)} does not name the function at the top level of the file")
    if node.keywords or any(isinstance(argument, ast.Starred) for argument in node.args):
        raise Declined("its arguments are unpacked or passed by name")
    for value in (leaf for argument in call.arguments.positional[1:] for leaf in leaves(argument)):
        if not (isinstance(value, (Traced, Tensor, Const)) or (isinstance(value, Config) and value.plain)):
            raise Declined("an argument may be something that a graph cannot hold, such as a module")
        if isinstance(value, Config) and value.volatile:
            raise Declined(f"the graph would freeze `{value.volatile}`")
    if several := _collections_returned(place, cls.method("forward")):
        if any(isinstance(part, ast.Constant) for each in several for part in getattr(each, "elts", ())):
            raise Declined(f"`{cls.name}.forward` returns a constant, which would become a Proxy")
        results.check_collection_takes_proxy(place, node)
    torchscript.may_reject(place, "compiles a wrapped function, and takes its parameters for tensors")

    wrap = draft.imported(scope, "torch.fx.wrap", node)
    parameters = ", ".join(_parameters(cls, len(node.args), variables))
    stem = snake_case(last_name(named)).removesuffix("_function").removesuffix("_fn")
    code = Code(f"@{wrap}\ndef _({parameters}):\n\treturn $0({parameters})", node.func)
    place.replace(node.func, draft.define(scope, node, [stem, f"apply_{stem}"], code))
    return draft.fix("Call it through a wrapped function")


def _collections_returned(place: Place, function: Value | None, depth: int = MAX_RETURN_DEPTH) -> list[ast.expr]:
    """While tracing, these reach the caller as Python collections."""
    if not isinstance(function, Function) or not depth:
        return []
    returned = syntax.returned_in(function.node)
    names = {each.id for each in returned if isinstance(each, ast.Name)}
    stores = (name for name in syntax.names_in(function.node, ast.Store) if name.id in names)
    returned += filter(None, (syntax.assigned_to(function.scope.file, name) for name in stores))
    kinds = (ast.Tuple, ast.List, *syntax.COMPREHENSIONS)
    callees = (place.symbols.resolve(each.func, function.scope) for each in returned if isinstance(each, ast.Call))
    found = [each for each in returned if isinstance(each, kinds) or last_name(each) in ("tuple", "list")]
    return found + [each for callee in callees for each in _collections_returned(place, callee, depth - 1)]


def _parameters(cls: Class, count: int, taken: set[str]) -> list[str]:
    forward = cls.method("forward")
    declared = [parameter.arg for parameter in forward.node.args.args] if forward else []
    declared = declared if cls.method("setup_context") else declared[1:]
    names: list[str] = []
    for index in range(count):
        names.append(first_free(declared[index : index + 1], lambda name: name in taken or name in names))
    return names
