"""Gives a call site its own child module, or one for each pass of the loop around it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from itertools import combinations

from fxlint.analysis import libraries
from fxlint.analysis.classes import Class, last_name, self_name
from fxlint.analysis.trace import Frame, Loop, Site, Trace
from fxlint.analysis.values import Module
from fxlint.findings import Declined
from fxlint.fix import constructors, text
from fxlint.fix.draft import Draft, first_free, uses_torchscript
from fxlint.source import syntax

Construction = Callable[[Class, str], str]
"""The expression that builds the child, given the class that it is written in and the name of `self` there."""


def owner_of(site: Site) -> Class:
    function = site.frame.function
    if function is None or function.owner is None:
        raise Declined("the code is not in a method of a module")
    return function.owner


def add_child(draft: Draft, trace: Trace, site: Site, names: Sequence[str], construction: Construction) -> str:
    """Register a child for a site, and return the expression by which the site reaches it."""
    owner, function = owner_of(site), site.frame.function
    assert function
    traces = list(dict.fromkeys([trace, *trace.models.users(owner)]))
    constructors.check_new_child(draft, owner, traces)
    constructors.check_runs_first(draft, function, traces)
    loop = _loop_around(site, traces)
    family, this = constructors.family(draft, owner), self_name(function.node)
    name = draft.attribute_name([owner, *family], names, suffix=r"(\b|_\{)")
    key, header = _per_pass(draft, trace, site, loop) if loop else (None, None)
    for host in constructors.hosts(draft, owner):

        def lines(own: str, host: Class = host) -> list[str]:
            if header is None:
                return [f"{own}.{name} = {construction(host, own)}"]
            return [header, f'\t{own}.add_module(f"{name}_{{{key}}}", {construction(host, own)})']

        constructors.append_to_init(draft, host, lines)
    return f'getattr({this}, f"{name}_{{{key}}}")' if loop else f"{this}.{name}"


def _loop_around(site: Site, traces: Sequence[Trace]) -> Loop | None:
    """The one loop that makes a site run more than once for a module. Any other repetition cannot be fixed."""
    method = site.frame.function
    assert method
    for trace in traces:
        frames = [f for f in trace.all(Frame) if f.function is method and site.node in f.seen and f.caller]
        for a, b in combinations(frames, 2):
            assert a.caller and b.caller
            if a.owner is b.owner and trace.conditions.both(a.caller.when, b.caller.when):
                raise Declined(f"`{method.name}` runs more than once a step, and each run needs its own postproc")
        for frame in frames:
            assert frame.caller
            single = isinstance(frame.owner, Module) and not frame.owner.repeated
            if single and any(each.repeated and each.when == frame.caller.when for each in frame.caller.loops):
                raise Declined(f"`{method.name}` is called in a loop, and each pass needs its own postproc")
    own = list({each.node: each for each in site.loops if each.frame is site.frame}.values())
    if len(own) > 1:
        raise Declined("it lies in nested loops, and each pass needs its own postproc")
    return own[0] if own else None


def _per_pass(draft: Draft, trace: Trace, site: Site, loop: Loop) -> tuple[str, str]:
    """The variable that tells the passes of a loop apart, and the header of a like loop for `__init__`."""
    node, file, owner = loop.node, site.frame.scope.file, owner_of(site)
    if isinstance(node, ast.While):
        raise Declined("it lies in a `while` loop, and each pass needs its own postproc")
    built = trace.models.instance(owner).root if owner.is_module else None
    for name in syntax.names_in(node.iter, ast.Load):
        attribute = getattr(syntax.parent(file, name), "attr", None)
        is_fixed = name.id == "self" and built and (attribute in built.attrs or owner.definer(attribute or ""))
        if (name.id in site.frame.locals and not is_fixed) or (attribute in owner.later_writers and not is_fixed):
            raise Declined("each pass of the loop needs its own postproc, and `__init__` cannot know the passes")
    reason = "one postproc is made for each pass of the loop as it stands at the end of `__init__`"
    draft.risks.append(reason + ", which TorchScript cannot compile" * uses_torchscript(site.frame.scope))
    iterable = file.code(node.iter)
    called = last_name(node.iter) if isinstance(node.iter, ast.Call) else ""
    source = (
        node.iter.func.value
        if isinstance(node.iter, ast.Call) and isinstance(node.iter.func, ast.Attribute)
        else node.iter
    )
    is_module_dict = any(
        isinstance(v, Module) and libraries.MODULE_DICT in v.lineage for v in site.frame.values(source)
    )
    first = node.target.elts[0] if isinstance(node.target, ast.Tuple) else node.target
    rebound = [n for s in getattr(node, "body", ()) for n in syntax.names_in(s, ast.Store) if n.id == last_name(first)]
    if isinstance(first, ast.Name) and first.id != "_" and not rebound:
        if is_module_dict and called in ("items", "keys", ""):
            return first.id, f"for {first.id} in {file.code(source)}:"
        if called in ("range", "enumerate") and (first is node.target) == (called == "range"):
            return first.id, f"for {first.id}{', _' * (called == 'enumerate')} in {iterable}:"
    assert site.frame.function
    used = {n.id for n in syntax.walk(site.frame.function.node) if isinstance(n, ast.Name)} | set(site.frame.locals)
    if not draft.claim(site.frame.scope, f"loop at {node.iter.lineno}:{node.iter.col_offset}"):
        used -= {"index"}
    index, target = first_free(["index", "position"], used.__contains__), file.code(node.target)
    bare_tuple = isinstance(node.target, ast.Tuple) and not (
        target[0] == "(" and file.span(first).start > file.span(node.target).start
    )
    draft.edits.append(text.replace(file, node.target, f"{index}, ({target})" if bare_tuple else f"{index}, {target}"))
    iterable = f"({iterable})" if isinstance(node.iter, ast.Tuple) and not iterable.startswith("(") else iterable
    draft.edits.append(text.replace(file, node.iter, f"enumerate({iterable})"))
    return index, f"for {index}, _ in enumerate({iterable}):"
