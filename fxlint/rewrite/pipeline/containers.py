"""Replaces a loop over a container of postprocs with one call, which the pipeline can replay."""

from __future__ import annotations

import ast

from fxlint.findings import Declined, Fix
from fxlint.knowledge import libraries
from fxlint.program.classes import Class, last_name
from fxlint.queries.pipeline.causes import Cause
from fxlint.rewrite import constructors, proofs, torchscript
from fxlint.rewrite.changes import Code, Part, Pass, Replace, Restate
from fxlint.rewrite.draft import camel_case
from fxlint.rewrite.extraction import instances, moving, postproc, postproc_class, results, signature
from fxlint.rewrite.extraction.postproc_inputs import Inputs
from fxlint.rewrite.extraction.region import Region
from fxlint.rewrite.pipeline import early
from fxlint.rewrite.pipeline.choosing import with_its_collections
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.trace import tree
from fxlint.trace.record import ModuleUse, Trace
from fxlint.trace.values import Collection, Module, Op, Traced, options


def call_whole(trace: Trace, cause: Cause) -> Fix:
    site, container, place = cause.site, cause.module, Place(trace, cause.site)
    loop = [each.node for each in site.loops if each.frame is site.frame][-1]
    assert container and container.holder
    if not isinstance(loop, ast.For) or loop.orelse or container.holder[0] is not site.frame.owner:
        raise Declined("only a `for` statement over one of the module's own containers can be rewritten")
    reference = next(
        (n for n in syntax.walk(loop) if isinstance(n, ast.Attribute) and container in site.frame.values(n)), None
    )
    if reference is None or last_name(reference.value) != "self" or container.cls:
        raise Declined("the container is not named in the loop as a plain attribute")
    if tree.has_parameters(container):
        raise Declined("a member of the container has parameters, and a postproc may have none")
    owner, region = instances.owner_of(site), Region(place, (loop,))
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
    postproc.note_timing_risks(region)
    early.swaps(place.draft, trace, container)
    variable = _chained_variable(region, loop, reference)
    is_chain = variable and not _may_be_given_none(trace, owner, reference.attr)
    is_sequence = bool(is_chain) and _make_sequential(place, owner, container, reference.attr, loop)
    if not (is_sequence and container.library == libraries.SEQUENTIAL):
        by_a_sequence = is_sequence and container.library != libraries.MODULE_DICT
        proofs.replaces_container(
            place.draft,
            owner,
            reference.attr,
            container,
            lambda each: each.node in syntax.walk(loop),
            by_a_sequence=by_a_sequence,
        )
    else:
        proofs.calls_container(place.draft, owner, reference.attr, container)
    if is_sequence:
        torchscript.may_reject(place, "takes the input of an nn.Sequential for a tensor")
        place.draft.add(Restate(place.file, [loop], Code(f"{variable} = $0({variable})", reference)))
    else:
        _wrap(place, loop, container, reference)
    return place.draft.fix(f"Call `self.{reference.attr}` whole")


def _chained_variable(region: Region, loop: ast.For, reference: ast.Attribute) -> str | None:
    """`x`, where the loop is just `for member in container: x = member(x)`."""
    member = loop.target
    views: tuple[str, ...] = ("", ".children()", ".values()", "._modules.values()")
    if isinstance(member, ast.Tuple) and len(member.elts) == 2:
        member, views = member.elts[1], (".items()", ".named_children()")
    step = loop.body[0]
    name = last_name(step.targets[0]) if isinstance(step, ast.Assign) else ""
    is_step = len(loop.body) == 1 and ast.unparse(step) == f"{name} = {last_name(member)}({name})"
    is_plain = ast.unparse(loop.iter) in [ast.unparse(reference) + view for view in views]
    return name if is_step and is_plain and set(region.outputs) <= {name} else None


def _may_be_given_none(trace: Trace, owner: Class, attribute: str) -> bool:
    """An nn.ModuleList or nn.ModuleDict takes None for no members, which cannot be unpacked for an nn.Sequential."""
    built = trace.models.instance(owner).root.attrs.get(attribute) if owner.is_module else None
    if built:
        for container in options(built):
            if isinstance(container, Module) and container.arguments and container.library != libraries.SEQUENTIAL:
                given = (option for argument in container.arguments.all for option in options(argument))
                if not all(isinstance(value, (Collection, Module)) for value in given):
                    return True
    return built is None


def _make_sequential(place: Place, owner: Class, container: Module, attribute: str, loop: ast.For) -> bool:
    """Build the container as an nn.Sequential, whose `state_dict` keys are the same."""
    members = [entry.value for entry in container.members.entries]
    if len(set(members)) < len(members) and "children" in ast.unparse(loop.iter):
        return False
    if container.library == libraries.SEQUENTIAL:
        return True
    made, file, draft = container.site, owner.scope.file, place.draft
    if not (made and isinstance(call := made.node, ast.Call) and made.frame.function):
        return False
    statement, is_dict = syntax.parent(file, call), container.library == libraries.MODULE_DICT
    nodes = ((cls, node) for cls in place.draft.symbols.family(owner) for node in syntax.walk(cls.node))
    uses = [(cls, node) for cls, node in nodes if isinstance(node, ast.Attribute) and node.attr == attribute]
    if (
        made.frame.function.owner is not owner
        or not isinstance(statement, (ast.Assign, ast.AnnAssign))
        or call.keywords
    ):
        return False
    if sum(isinstance(use.ctx, ast.Store) for _, use in uses) > 1 or (is_dict and (len(uses) > 2 or not call.args)):
        return False
    sequential = draft.imported(owner.scope, libraries.SEQUENTIAL, call)
    draft.add(Replace(file, call.func, sequential))
    if isinstance(statement, ast.AnnAssign):
        draft.add(Replace(file, statement.annotation, sequential))
    for argument in call.args:
        if is_dict:
            given = Code(f"_({draft.imported(owner.scope, 'collections.OrderedDict', call)}($0))", argument)
        elif isinstance(argument, ast.List) and argument.elts and call.lineno == call.end_lineno:
            given = Code("_($0)", list[Part](argument.elts))
        else:
            given = Code("_(*$0)", argument)
        draft.add(Pass(file, call, given, [argument]))
    return True


def _wrap(place: Place, loop: ast.For, container: Module, reference: ast.Attribute) -> None:
    """Move the loop into a module that takes the container's place and holds it."""
    draft, trace, owner, name = place.draft, place.trace, instances.owner_of(place.site), reference.attr
    if tree.has_state(container) is not False:
        raise Declined("the loop does more than chain the members, and nesting them could rename `state_dict` keys")
    region = with_its_collections(place, loop)
    inside = set(tree.descendants(container))
    calls = [
        n
        for n in trace.all(Traced)
        if n.op is Op.MODULE and place.happens_in(n.site, [loop]) and n.module not in inside
    ]
    if region is None or calls:
        raise Declined("the loop also calls other modules; make each postproc a direct child instead")
    for cls in place.draft.symbols.family(owner):
        for method in cls.methods:
            mentions = [n for n in syntax.walk(method) if isinstance(n, ast.Attribute) and n.attr == name]
            runs_earlier = method.name == "__init__" and cls in owner.mro
            if not runs_earlier and any(cls is not owner or not region.contains(node) for node in mentions):
                raise Declined(f"`{cls.name}.{method.name}` also uses the container")
    constructors.check_runs_first(draft, place.function, [trace])
    results.check_of_postproc(region)
    inputs = Inputs(region, owned=reference)
    if inputs.settings or not owner.is_module:
        raise Declined("the loop uses attributes that cannot move with it")
    kind = draft.spelling(owner.scope, container.library or "", owner.node)
    holder = postproc_class.Postproc(
        f"The loop over `{name}` {postproc.PURPOSE}",
        [signature.parameter(place, each) for each in inputs.passed],
        "",
        moving.body_of(region, inputs.renames),
        [f"{name}: {kind}" if kind else name],
    )
    wrapper = postproc_class.define(draft, owner, [f"Apply{camel_case(name)}"], holder)
    constructors.append_to_init(draft, owner, lambda own: Code(f"{own}.{name} = $0({own}.{name})", wrapper))
    moving.put_call(region, Code(f"self.{name}($0)", [each.argument for each in inputs.passed]))
