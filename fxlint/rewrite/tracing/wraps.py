"""Repairs that add or remove a `torch.fx.wrap`."""

import ast

from fxlint.findings import Declined, Fix
from fxlint.program import dataflow
from fxlint.program.classes import last_name
from fxlint.program.definitions import Function, Value
from fxlint.queries.contexts import frames_by_function
from fxlint.rewrite.changes import Decorate, Insert
from fxlint.rewrite.draft import first_free, quoted
from fxlint.rewrite.extraction import graph_uses, hazards
from fxlint.rewrite.extraction.helper_inputs import is_storable
from fxlint.rewrite.extraction.region import Region
from fxlint.rewrite.place import Node, Place
from fxlint.source import syntax
from fxlint.source.scope import Scope
from fxlint.store import answer
from fxlint.trace.values import NONE, Collection, Module, Traced, is_none, leaves, options

# Not `len`: once wrapped, it gives a Proxy for every Python list that holds one.
_BUILTINS = frozenset(f"builtins.{name}" for name in ("int", "float", "max", "min", "round", "divmod"))


def wrap_builtin(place: Place) -> Fix | None:
    call = place.nearest(ast.Call)
    if call is None or not isinstance(call.func, ast.Name) or place.library_name(call.func) not in _BUILTINS:
        return None
    name = call.func.id
    if name in place.scope.bindings or not _is_traced_on(place, call) or hazards.feeds_lookup(place, [call]):
        return None
    graph_uses.check_can_be_observed(
        place, [v for each in call.args for v in place.values(each)], place.values(call), [call]
    )
    # While tracing, the name is a function in this whole file: `isinstance(size, int)` would raise.
    for use in _uses_in_functions(place.scope, name):
        around = place.parent(use)
        if not (isinstance(around, ast.Call) and around.func is use) or (around.keywords and name in ("max", "min")):
            return None
    return register(place, name)


def wrap_import(place: Place) -> Fix | None:
    """Wrap a function of another module under the name that this file calls it by."""
    call = place.nearest(ast.Call)
    if call is None or not _is_traced_on(place, call) or isinstance(place.parent(call), ast.withitem):
        return None
    if hazards.feeds_lookup(place, [call]) and not isinstance(place.site.frame.owner, Module):
        raise Declined("it leads to a lookup, and a wrapped call outside a module's method could not become a postproc")
    if isinstance(call.func, ast.Name):
        is_global = call.func.id not in dataflow.visible_locals(place.file, call)
        if is_global and _is_always_imported(place, call.func.id) and _suits_every_call(place, call.func.id):
            return register(place, call.func.id)
        return None
    package, _, name = place.library_name(call.func).rpartition(".")
    root = call.func.value if isinstance(call.func, ast.Attribute) else None
    if package != "einops" or not isinstance(root, ast.Name) or not _is_always_imported(place, root.id):
        return None
    place.replace(call.func, imported_and_wrapped(place, package, name, call))
    return place.draft.fix(f"Import `{name}` by name, and wrap it with `torch.fx.wrap`")


def imported_and_wrapped(place: Place, package: str, name: str, user: Node) -> str:
    """The global under which this file can call a library's function as a leaf, added if need be."""

    def is_that_function(local: str) -> bool:
        return place.symbols.library_name(ast.Name(local), place.scope) == f"{package}.{name}"

    def is_taken(local: str) -> bool:
        if is_that_function(local):
            return not _is_always_imported(place, local) or local in dataflow.visible_locals(place.file, user)
        is_used = local in syntax.names_by_id(place.file.tree) or local in place.scope.bindings
        return is_used or place.draft.would_leak(place.scope, local, f"{package}.{name}")

    local = first_free([name, f"{package}_{name}"], is_taken)
    if not is_that_function(local):
        imported = name if local == name else f"{name} as {local}"
        place.draft.add_import(place.scope, f"from {package} import {imported}", user)
    if local not in place.symbols.wrapped_names(place.scope):
        register(place, local, user)
    return local


def wrap_function(place: Place) -> Fix | None:
    """Make a leaf of the whole plain function in which the trace stops."""
    function = place.function.node
    if not isinstance(function, ast.FunctionDef) or function not in place.file.tree.body or function.decorator_list:
        return None
    for frame in place.trace.derived(frames_by_function)[function]:
        # A summarised call has its function for a site, and is always by name.
        call = frame.caller.node if frame.caller else None
        if not (call is function or (isinstance(call, ast.Call) and last_name(call) == function.name)):
            return None
        if hazards.feeds_lookup(place, [function]):
            return None
        given = [option for value in frame.arguments for option in options(value)]
        results = [option for _, value in frame.returns for option in options(value)]
        if frame.falls_through:
            results.append(NONE)
        if frame.yields:
            return None
        if not all(map(_is_plain_argument, given)) or any(is_none(v) or not is_storable(v) for v in results):
            return None
        if any(isinstance(result, Collection) and result.type != "tuple" for result in results):
            return None
        graph_uses.check_can_be_observed(place, given, results, [])
    if layer := graph_uses.hidden_layer(Region(place, tuple(function.body)), []):
        graph_uses.check_layer_may_move(place, layer)
    hazards.check_mutations(place, [function])
    decorator = place.draft.imported(place.scope, "torch.fx.wrap", function)
    place.draft.add(Decorate(place.file, function, decorator))
    place.draft.risks.append(f"every caller of `{function.name}` then gets one Proxy from it while tracing")
    return place.draft.fix(f"Wrap `{function.name}` with `torch.fx.wrap`")


def register(place: Place, name: str, user: Node | None = None) -> Fix:
    """Add `torch.fx.wrap("name")` below the imports."""
    file, draft = place.file, place.draft
    if name in place.symbols.wrapped_names(place.scope):
        raise Declined(f"`{name}` is wrapped already")
    wrap = draft.imported(place.scope, "torch.fx.wrap", user or place.node)
    body = file.tree.body[: file.tree.body.index(syntax.top_level_statement(file, user or place.node))]
    imports = [index for index, statement in enumerate(body) if isinstance(statement, (ast.Import, ast.ImportFrom))]
    if not imports:
        raise Declined("the file has no imports at its top level to put a `torch.fx.wrap` after")
    anchor = imports[-1]
    while anchor + 1 < len(body) and _is_wrap_statement(place, body[anchor + 1]):
        anchor += 1
    if anchor == imports[-1]:
        # An edit of its own, so that the fixes of one pass share a single blank line.
        draft.add(Insert(file, body[anchor], [], after=True, gap=1))
    draft.add(Insert(file, body[anchor], f"{wrap}({quoted(place.scope, name)})", after=True))
    return draft.fix(f"Wrap `{name}` with `torch.fx.wrap` in this file")


def _is_wrap_statement(place: Place, statement: ast.stmt) -> bool:
    call = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(call, ast.Call) and place.symbols.library_name(call.func, place.scope) == "torch.fx.wrap"


def _is_always_imported(place: Place, name: str) -> bool:
    """A wrap of a name that is missing makes every trace in the process fail."""
    bindings = place.scope.bindings.get(name, ())
    return bool(bindings) and all(b.alias and b.statement in place.file.tree.body for b in bindings)


def _arguments(call: ast.Call) -> list[ast.expr]:
    unstarred = [argument.value if isinstance(argument, ast.Starred) else argument for argument in call.args]
    return [*unstarred, *(keyword.value for keyword in call.keywords)]


def _is_plain_argument(value: Value) -> bool:
    return is_storable(value) and not any(isinstance(leaf, Module) for leaf in leaves(value))


def _is_traced_on(place: Place, call: ast.Call) -> bool:
    """Whether a wrapped call would become a node: it has a Proxy among arguments that can all be stored."""
    values = [value for argument in _arguments(call) for value in place.values(argument)]
    is_traced = any(isinstance(leaf, Traced) for value in values for leaf in leaves(value))
    return is_traced and all(is_storable(value) for value in values)


def _suits_every_call(place: Place, name: str) -> bool:
    """The wrap holds for the whole file, so no call there may pass a function, and a class may only be called."""
    uses = _uses_in_functions(place.scope, name)
    calls = [place.parent(use) for use in uses]
    if name[0].isupper() and any(getattr(call, "func", None) is not use for call, use in zip(calls, uses, strict=True)):
        return False
    arguments = [each for call in calls if isinstance(call, ast.Call) for each in _arguments(call)]
    return not any(
        isinstance(each, (ast.Lambda, ast.GeneratorExp)) or any(isinstance(v, Function) for v in place.values(each))
        for each in arguments
    )


@answer
def _uses_in_functions(scope: Scope, name: str) -> list[ast.Name]:
    """The reads of a global that can run during a trace. Annotations are only ever looked at, or not even that."""

    def runs(node: ast.AST) -> bool:
        chain = syntax.ancestors(scope.file, node)
        annotations = {getattr(each, field, None) for each in chain for field in ("annotation", "returns")}
        return annotations.isdisjoint(chain) and any(isinstance(e, (ast.FunctionDef, ast.Lambda)) for e in chain)

    return [use for use in syntax.names_by_id(scope.file.tree).get(name, ()) if type(use.ctx) is ast.Load and runs(use)]
