"""Gives a call site its own child module, or one for each pass of its loop or call of its method."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from itertools import combinations

from fxlint.findings import Declined
from fxlint.index.search import scopes_reaching
from fxlint.knowledge import libraries
from fxlint.program import dataflow
from fxlint.program.classes import Class, last_name, self_name
from fxlint.program.definitions import Function
from fxlint.program.symbols import Symbols
from fxlint.rewrite import constructors, torchscript
from fxlint.rewrite.changes import Accept, Code, Part, Pass
from fxlint.rewrite.draft import Draft, first_free, quoted
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.store import answer
from fxlint.trace.record import Frame, Loop, Models, Site, Trace
from fxlint.trace.values import Module

Construction = Callable[[str], Part]
"""The expression that builds the child, given the name of `self` where it is written."""


def owner_of(site: Site) -> Class:
    function = site.frame.function
    if function is None or function.owner is None:
        raise Declined("the code is not in a method of a module")
    return function.owner


def add_child(place: Place, names: Sequence[str], construction: Construction) -> str:
    """Register a child for a place, and return the expression by which the place reaches it."""
    draft, site, owner = place.draft, place.site, owner_of(place.site)
    models = place.trace.models
    _check_can_add(draft, place.function, [place.trace])
    draft.check(_check_users, models, place.function)
    is_repeated = _runs_repeatedly(place.function, site.node, [place.trace])
    if is_repeated or _users_run_it_repeatedly(draft.symbols, models, place.function, site.node):
        return _passed_in(place, list(dict.fromkeys([place.trace, *models.users(owner)])), names, construction)
    loop, this = _loop_around(site), self_name(place.function.node)
    name = draft.attribute_name(owner, names, as_prefix=True)
    key, target, iterable = _per_pass(place, loop) if loop else ("", "", None)
    numbered = "f" + quoted(place.scope, f"{name}_{{{key}}}")

    def statements(own: str) -> Part:
        if iterable is None:
            return Code(f"{own}.{name} = $0", construction(own))
        return Code(f"for {target} in $0:\n\t{own}.add_module({numbered}, $1)", iterable(own), construction(own))

    for host in constructors.hosts(draft, owner):
        constructors.append_to_init(draft, host, statements)
    return f"{place.builtin('getattr')}({this}, {numbered})" if loop else f"{this}.{name}"


def _check_can_add(draft: Draft, method: Function, traces: Sequence[Trace]) -> None:
    assert method.owner
    constructors.check_new_child(draft, method.owner, traces)
    constructors.check_runs_first(draft, method, traces)


def _check_users(draft: Draft, models: Models, method: Function) -> None:
    assert method.owner
    _check_can_add(draft, method, models.users(method.owner))


@answer
def _users_run_it_repeatedly(symbols: Symbols, models: Models, method: Function, node: ast.AST) -> bool:
    assert method.owner
    return _runs_repeatedly(method, node, models.users(method.owner))


def _runs_repeatedly(method: Function, node: ast.AST, traces: Sequence[Trace]) -> bool:
    """Whether a method gets to one of its nodes in more than one call a step on one module."""
    for trace in traces:
        calls = [(frame.owner, frame.caller) for frame in _frames(method, node, trace) if frame.caller]
        if any(a is b and trace.conditions.both(x.when, y.when) for (a, x), (b, y) in combinations(calls, 2)):
            return True
        for owner, call in calls:
            is_single = isinstance(owner, Module) and not owner.repeated
            if is_single and any(loop.repeated and loop.when == call.when for loop in call.loops):
                return True
    return False


def _frames(method: Function, node: ast.AST, trace: Trace) -> list[Frame]:
    return [frame for frame in trace.all(Frame) if frame.function is method and node in frame.seen]


def _passed_in(place: Place, traces: Sequence[Trace], names: Sequence[str], construction: Construction) -> str:
    """Give a helper method a parameter for the child, and each of its callers a child to pass."""
    draft, site, method, owner = place.draft, place.site, place.function, owner_of(place.site)
    assert isinstance(method.node, ast.FunctionDef)
    callers = {
        f.caller.node: (trace, f.caller) for trace in traces for f in _frames(method, site.node, trace) if f.caller
    }
    # Any string may name the method, and the index does not list strings.
    scopes = scopes_reaching(draft.symbols.project, owner.scope, method.name, owner.scope, lambda _: True)
    nodes = (
        n for scope in {*scopes, *(c.frame.scope for _, c in callers.values())} for n in syntax.walk(scope.file.tree)
    )
    mentions = sum(method.name in (getattr(n, field, None) for field in ("attr", "name", "value")) for n in nodes)
    is_plain = all(
        isinstance(call, ast.Call)
        and ast.unparse(call.func) == f"self.{method.name}"
        and not any(each.frame.scope.installed or each.frame.function is method for each in caller.chain())
        for call, (_, caller) in callers.items()
    )
    signature, in_loop = method.node.args, any(loop.frame is site.frame for loop in site.loops)
    if not is_plain or mentions != len(callers) + 1 or signature.kwarg or signature.vararg or in_loop:
        raise Declined(f"`{method.name}` runs more than once a step, and each run needs its own postproc")
    if not method.name.startswith("_") or method.node.decorator_list:
        draft.risks.append(f"`{method.name}` is public or decorated, and gains a parameter")
    torchscript.may_reject(place, "cannot pass a module as an argument")
    used = {getattr(node, "id", None) or getattr(node, "arg", None) for node in syntax.walk(method.node)}

    def is_taken(name: str) -> bool:
        return name in used or not draft.claim(owner.scope, f"{owner.name}.{method.name}({name})")

    parameter = first_free([names[0], f"{names[0]}_postproc"], is_taken)
    draft.claim(owner.scope, f"{owner.name}.{method.name}(*)")
    draft.add(
        Accept(place.file, method.node, f"{parameter}: {draft.imported(owner.scope, libraries.MODULE, owner.node)}")
    )
    for call, (trace, caller) in callers.items():
        assert isinstance(call, ast.Call)
        subjects = [f"{names[0]}_{each.attr.strip('_')}" for each in call.args if isinstance(each, ast.Attribute)]
        child = add_child(Place(trace, caller, draft=draft), [*subjects[::-1], *names], construction)
        draft.add(Pass(caller.frame.scope.file, call, Code(f"_({parameter}={child})")))
    return parameter


def _loop_around(site: Site) -> Loop | None:
    own = list({each.node: each for each in site.loops if each.frame is site.frame}.values())
    if len(own) > 1:
        raise Declined("it lies in nested loops, and each pass needs its own postproc")
    return own[0] if own else None


def _per_pass(place: Place, loop: Loop) -> tuple[str, str, Construction]:
    """The variable that tells the passes of a loop apart, and the target and iterable of a like loop for `__init__`."""
    node, frame, owner = loop.node, place.site.frame, owner_of(place.site)
    if isinstance(node, ast.While):
        raise Declined("it lies in a `while` loop, and each pass needs its own postproc")
    built = place.trace.models.instance(owner).root if owner.is_module else None
    for name in (name for name in syntax.names_in(node.iter, ast.Load) if name.id in frame.locals):
        attribute = getattr(place.parent(name), "attr", "")
        if not (place.is_self(name) and built and (attribute in built.attrs or owner.definer(attribute))):
            raise Declined("each pass of the loop needs its own postproc, and `__init__` cannot know the passes")
    place.draft.risks.append("one postproc is made for each pass of the loop as it stands at the end of `__init__`")
    torchscript.may_reject(place, "cannot pick a child by a computed name")
    whole = node.iter
    called = last_name(whole) if isinstance(whole, ast.Call) else ""
    source = whole.func.value if isinstance(whole, ast.Call) and isinstance(whole.func, ast.Attribute) else whole
    is_module_dict = any(isinstance(v, Module) and libraries.MODULE_DICT in v.lineage for v in frame.values(source))
    first = node.target.elts[0] if isinstance(node.target, ast.Tuple) else node.target
    if isinstance(first, ast.Name) and first.id not in ("_", *dataflow.bound_in(getattr(node, "body", ()))):
        if is_module_dict and called in ("items", "keys", ""):
            return first.id, first.id, lambda own: place.as_of(own, source)
        if called in ("range", "enumerate") and (first is node.target) == (called == "range"):
            target = f"{first.id}, _" if called == "enumerate" else first.id
            return first.id, target, lambda own: place.as_of(own, whole)
    used = {n.id for n in syntax.walk(place.function.node) if isinstance(n, ast.Name)} | set(frame.locals)
    index, counted = first_free(["index", "position"], used.__contains__), f"{place.builtin('enumerate')}($0)"
    if place.draft.claim(place.scope, f"loop at {whole.lineno}:{whole.col_offset}"):
        place.replace(node.target, Code(f"{index}, $0", node.target))
        place.replace(whole, Code(counted, whole))
    return index, f"{index}, _", lambda own: Code(counted, place.as_of(own, whole))
