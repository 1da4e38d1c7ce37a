"""Gives a call site its own child module, or one for each pass of its loop or call of its method."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Sequence
from itertools import combinations

from fxlint.findings import Declined, Edit
from fxlint.knowledge import libraries
from fxlint.program.classes import Class, last_name, self_name
from fxlint.rewrite import constructors, text
from fxlint.rewrite.draft import Draft, first_free, uses_torchscript
from fxlint.source import syntax
from fxlint.source.file import Located, SourceFile
from fxlint.trace.record import Frame, Loop, Site, Trace
from fxlint.trace.values import Module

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
    if _runs_repeatedly(site, traces):
        return _passed_in(draft, site, traces, names, construction)
    loop = _loop_around(site)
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


def _runs_repeatedly(site: Site, traces: Sequence[Trace]) -> bool:
    """Whether the method around a site is called more than once a step on one module."""
    for trace in traces:
        calls = [(frame.owner, frame.caller) for frame in _frames(site, trace) if frame.caller]
        if any(a is b and trace.conditions.both(x.when, y.when) for (a, x), (b, y) in combinations(calls, 2)):
            return True
        for owner, call in calls:
            is_single = isinstance(owner, Module) and not owner.repeated
            if is_single and any(loop.repeated and loop.when == call.when for loop in call.loops):
                return True
    return False


def _frames(site: Site, trace: Trace) -> list[Frame]:
    return [frame for frame in trace.all(Frame) if frame.function is site.frame.function and site.node in frame.seen]


def _passed_in(
    draft: Draft, site: Site, traces: Sequence[Trace], names: Sequence[str], construction: Construction
) -> str:
    """Give a helper method a parameter for the child, and each of its callers a child to pass."""
    method, owner = site.frame.function, owner_of(site)
    assert method and isinstance(method.node, ast.FunctionDef)
    callers = {f.caller.node: (trace, f.caller) for trace in traces for f in _frames(site, trace) if f.caller}
    scopes = {
        *draft.symbols.project.scopes_mentioning(owner.scope, method.name),
        *(c.frame.scope for _, c in callers.values()),
    }
    mentions = sum(len(re.findall(rf"""(\.|def |["']){method.name}\b""", scope.file.text)) for scope in scopes)
    is_plain = all(
        isinstance(call, ast.Call)
        and ast.unparse(call.func) == f"self.{method.name}"
        and not any(each.frame.scope.installed or each.frame.function is method for each in caller.chain())
        for call, (_, caller) in callers.items()
    )
    signature, in_loop = method.node.args, any(loop.frame is site.frame for loop in site.loops)
    if not is_plain or mentions != len(callers) + 1 or signature.kwarg or signature.vararg or in_loop:
        raise Declined(f"`{method.name}` runs more than once a step, and each run needs its own postproc")
    if not method.name.startswith("_"):
        draft.risks.append(f"`{method.name}` is public, and gains a parameter")
    if uses_torchscript(owner.scope):
        draft.risks.append("TorchScript cannot pass a module as an argument")
    used = {getattr(node, "id", None) or getattr(node, "arg", None) for node in syntax.walk(method.node)}

    def is_taken(name: str) -> bool:
        return name in used or not draft.claim(owner.scope, f"{owner.name}.{method.name}({name})")

    parameter, file = first_free([names[0], f"{names[0]}_postproc"], is_taken), owner.scope.file
    written = [
        *signature.posonlyargs,
        *signature.args,
        *signature.kwonlyargs,
        *signature.defaults,
        *signature.kw_defaults,
    ]
    is_first = draft.claim(owner.scope, f"{owner.name}.{method.name}(*)")
    star = "*, " if signature.defaults and not signature.kwonlyargs and is_first else ""
    annotation = draft.imported(owner.scope, libraries.MODULE, owner.node)
    draft.edits.append(_after_the_last(file, list(filter(None, written)), f"{star}{parameter}: {annotation}"))
    for call, (trace, caller) in callers.items():
        assert isinstance(call, ast.Call)
        given: list[Located] = [*call.args, *call.keywords]
        subjects = [f"{names[0]}_{each.attr.strip('_')}" for each in call.args if isinstance(each, ast.Attribute)]
        child = add_child(draft, trace, caller, [*subjects[::-1], *names], construction)
        if not given:
            raise Declined(f"`{method.name}` runs more than once a step, and takes no arguments")
        draft.edits.append(_after_the_last(caller.frame.scope.file, given, f"{parameter}={child}"))
    return parameter


def _after_the_last(file: SourceFile, items: Sequence[Located], addition: str) -> Edit:
    last = max(items, key=lambda item: file.span(item).end)
    start, end = file.span(last).start, file.span(last).end
    before, after = file.between(start._replace(column=1), start), file.between(end, end._replace(column=10**6))
    if isinstance(last, ast.GeneratorExp) or (len(items) > 1 and before.rstrip().endswith("(")) or "/" in after:
        raise Declined("the layout of the arguments is unusual")
    return text.insert(file, end, f", {addition}")


def _loop_around(site: Site) -> Loop | None:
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
