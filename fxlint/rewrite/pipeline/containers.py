"""Replaces a loop over a container of postprocs with one call, which the pipeline can replay."""

from __future__ import annotations

import ast
import re

from fxlint.findings import Declined, Fix
from fxlint.knowledge import libraries
from fxlint.program.classes import Class, last_name
from fxlint.queries.pipeline.causes import Cause
from fxlint.rewrite import constructors, text
from fxlint.rewrite.draft import Draft, camel_case
from fxlint.rewrite.pipeline import extraction, instances, postproc_class
from fxlint.rewrite.pipeline.choosing import with_its_collections
from fxlint.rewrite.pipeline.inputs import inputs_of
from fxlint.rewrite.pipeline.region import Region, check_results
from fxlint.source import syntax
from fxlint.trace import tree
from fxlint.trace.record import ModuleUse, Trace
from fxlint.trace.values import Collection, Module, Op, Traced, options


def call_whole(trace: Trace, cause: Cause) -> Fix:
    site, container, draft = cause.site, cause.module, Draft(trace.symbols)
    loop = [each.node for each in site.loops if each.frame is site.frame][-1]
    assert container and container.holder
    if not isinstance(loop, ast.For) or loop.orelse or container.holder[0] is not site.frame.owner:
        raise Declined("only a `for` statement over one of the module's own containers can be rewritten")
    reference = next(
        (n for n in syntax.walk(loop) if isinstance(n, ast.Attribute) and container in site.frame.values(n)), None
    )
    if reference is None or last_name(reference.value) != "self" or container.cls:
        raise Declined("the container is not named in the loop as a plain attribute")
    trainable = tree.has_parameters(container)
    if trainable:
        raise Declined("a member of the container has parameters, and a postproc may have none")
    owner, region = instances.owner_of(site), Region(site, None, [loop])
    for other in dict.fromkeys([trace, *trace.models.users(owner)]):
        for use in other.all(ModuleUse):
            held = use.module.holder
            if (
                held
                and held[1] == reference.attr
                and held[0].cls
                and owner in held[0].cls.mro
                and not region.runs(use.site)
            ):
                raise Declined(f"the container is also used at line {use.site.span.start.row}")
    for blocker in cause.blockers:
        for node in blocker.nodes:
            if node.op is Op.PARAMETER:
                raise Declined("the computation uses a parameter, and a postproc may have none")
    extraction.note_timing_risks(draft, trace, region)
    variable = _chained_variable(region, loop, reference)
    is_chain = variable and not _may_be_given_none(trace, owner, reference.attr)
    if is_chain and _make_sequential(draft, owner, container, reference.attr, loop):
        file, indent = region.file, text.indentation(region.file, loop)
        first, last = loop.lineno, loop.end_lineno or loop.lineno
        comments = [m[0] for line in file.lines[first - 1 : last] if (m := re.search(r"#.*", line))]
        call = f"{indent}{variable} = {file.code(reference)}({variable})"
        draft.edits.append(text.replace_rows(file, first, last, [*(indent + c for c in comments), call]))
    else:
        _wrap(draft, trace, region, container, reference)
    return draft.fix(f"Call `self.{reference.attr}` whole")


def _chained_variable(region: Region, loop: ast.For, reference: ast.Attribute) -> str | None:
    """`x`, where the loop is just `for member in container: x = member(x)`."""
    member = loop.target
    views: tuple[str, ...] = ("", ".children()", ".values()", "._modules.values()")
    if isinstance(member, ast.Tuple) and len(member.elts) == 2:
        member, views = member.elts[1], (".items()", ".named_children()")
    step = re.fullmatch(rf"(\w+) = {last_name(member)}\(\1\)", ast.unparse(loop.body[0]))
    is_plain = ast.unparse(loop.iter) in [ast.unparse(reference) + view for view in views]
    return step[1] if step and is_plain and len(loop.body) == 1 and set(region.outputs()) <= {step[1]} else None


def _may_be_given_none(trace: Trace, owner: Class, attribute: str) -> bool:
    """An nn.ModuleList or nn.ModuleDict takes None for no members, which cannot be unpacked for an nn.Sequential."""
    built = trace.models.instance(owner).root.attrs.get(attribute) if owner.is_module else None
    for container in options(built) if built else ():
        if isinstance(container, Module) and container.arguments and container.library != libraries.SEQUENTIAL:
            given = (option for argument in container.arguments.all for option in options(argument))
            if not all(isinstance(value, (Collection, Module)) for value in given):
                return True
    return built is None


def _make_sequential(draft: Draft, owner: Class, container: Module, attribute: str, loop: ast.For) -> bool:
    """Build the container as an nn.Sequential, whose `state_dict` keys are the same."""
    members = [entry.value for entry in container.members.entries]
    if len(set(members)) < len(members) and "children" in ast.unparse(loop.iter):
        return False
    if container.library == libraries.SEQUENTIAL:
        return True
    made, file = container.site, owner.scope.file
    if not (made and isinstance(call := made.node, ast.Call) and made.frame.function):
        return False
    statement, is_dict = syntax.parent(file, call), container.library == libraries.MODULE_DICT
    nodes = (node for cls in constructors.family(draft, owner) for node in syntax.walk(cls.node))
    uses = [node for node in nodes if isinstance(node, ast.Attribute) and node.attr == attribute]
    if (
        made.frame.function.owner is not owner
        or not isinstance(statement, (ast.Assign, ast.AnnAssign))
        or call.keywords
    ):
        return False
    if sum(isinstance(use.ctx, ast.Store) for use in uses) > 1 or (is_dict and (len(uses) > 2 or not call.args)):
        return False
    sequential = draft.imported(owner.scope, libraries.SEQUENTIAL, call)
    draft.edits.append(text.replace(file, call.func, sequential))
    if isinstance(statement, ast.AnnAssign):
        draft.edits.append(text.replace(file, statement.annotation, sequential))
    for argument in call.args:
        code = file.code(argument)
        shares_brackets = file.span(argument).end == file.span(call).end
        if shares_brackets:
            code = f"[{code[1:-1]}]"
        if is_dict:
            code = f"{draft.imported(owner.scope, 'collections.OrderedDict', call)}({code})"
        elif isinstance(argument, ast.List) and argument.elts and "\n" not in file.code(call):
            code = code[1:-1].rstrip(", ")
        else:
            code = f"*({code})" if isinstance(argument, (ast.IfExp, ast.BoolOp, ast.BinOp)) else f"*{code}"
        draft.edits.append(text.replace(file, argument, f"({code})" if shares_brackets else code))
    return True


def _wrap(draft: Draft, trace: Trace, loop: Region, container: Module, reference: ast.Attribute) -> None:
    """Move the loop into a module that takes the container's place and holds it."""
    owner, name = instances.owner_of(loop.site), reference.attr
    if tree.has_state(container) is not False:
        raise Declined("the loop does more than chain the members, and nesting them could rename `state_dict` keys")
    region = with_its_collections(loop)
    inside = set(tree.descendants(container))
    calls = [n for n in trace.all(Traced) if n.op is Op.MODULE and loop.runs(n.site) and n.module not in inside]
    if region is None or calls:
        raise Declined("the loop also calls other modules; make each postproc a direct child instead")
    for cls in constructors.family(draft, owner):
        for method in cls.methods:
            mentions = [n for n in syntax.walk(method) if isinstance(n, ast.Attribute) and n.attr == name]
            runs_earlier = method.name == "__init__" and cls in owner.mro
            if not runs_earlier and any(cls is not owner or not region.holds(node) for node in mentions):
                raise Declined(f"`{cls.name}.{method.name}` also uses the container")
    for scope in draft.symbols.project.scopes_mentioning(owner.scope, owner.name):
        if re.search(rf"(?<!self)\.{name}\b", scope.file.text):
            draft.risks.append(f"`{scope.file.path.name}` may use `{name}` as a container")
    check_results(region)
    inputs = inputs_of(draft, trace, region, owned=reference)
    passed = inputs.passed(at_construction=False)
    if len(passed) < len(inputs.found) or not owner.is_module:
        raise Declined("the loop uses attributes that cannot move with it")
    kind = draft.spelling(owner.scope, container.library or "", owner.node)
    postproc = postproc_class.Postproc(
        f"The loop over `{name}` as a module, so that the train pipeline can run it early.",
        [postproc_class.parameter(draft, owner, each.name, each.values) for each in passed],
        None,
        extraction.body_of(region, inputs),
        [f"{name}: {kind}" if kind else name],
    )
    wrapper = postproc_class.define(draft, owner, [f"Apply{camel_case(name)}"], postproc)
    constructors.append_to_init(draft, owner, lambda own: [f"{own}.{name} = {wrapper(owner)}({own}.{name})"])
    extraction.put_call(draft, region, f"self.{name}({', '.join(region.file.code(each.node) for each in passed)})")
