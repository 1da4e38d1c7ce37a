"""Repairs that give a stage a copy of a value, so that it is sent on in the way that the schedule expects."""

import ast
from itertools import pairwise

from fxlint.findings import Declined, Fix
from fxlint.knowledge.operations import Kind
from fxlint.program import dataflow
from fxlint.queries import fidelity
from fxlint.queries.stages import tensors
from fxlint.queries.stages.inputs import first_uses, tensor_inputs
from fxlint.queries.stages.partition import Crossing, Partition
from fxlint.queries.stages.reads import reads, root_frame, within
from fxlint.rewrite.changes import Code, Insert, Part
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.conditions import ALWAYS
from fxlint.trace.record import Frame, Mutation, Site, Trace
from fxlint.trace.staging import Cut
from fxlint.trace.values import Op, Traced, is_none

_COPY = "the copy costs memory and time, also where the model is not cut"


def prepare_inputs(trace: Trace) -> Fix:
    """Has the first stage take the inputs in their order, and copy those that a later stage reads."""
    frame = root_frame(trace)
    if not (frame and frame.function and isinstance(frame.function.node, ast.FunctionDef)) or frame.scope.installed:
        raise Declined("the model's `forward` is not the project's own")
    body = fidelity.without_docstring(frame.function.node.body)
    place, every = Place(trace, Site(body[0], frame, ALWAYS, (), True)), tensor_inputs(trace)
    partition, used = trace.derived(Partition), [value for value, _ in first_uses(trace)]
    late = {} if not partition.is_as_meant else {c.value: c for c in partition.crossings() if c.value.op is Op.INPUT}
    if not set(late) <= set(every):
        raise Declined("an input is not a tensor of its own")
    for crossing in late.values():
        check_unchanged(trace, crossing.value)
        if len(crossing.readers) > 1 and not tensors.is_integer(crossing.value):
            _relay(place, crossing)
    is_sorted = [
        [each for each in used if each in every[n:]] == [e for e in every[n:] if e in used] for n in range(len(every))
    ]
    taken = every[: max([is_sorted.index(True), *(every.index(each) + 1 for each in late)])]
    anchor = (
        _after_the_others(place, body, [each for each in taken if each not in late], list(late))
        if is_sorted[0]
        else None
    )
    lines = [_taking(place, each, is_copied=each in late) for each in taken if each in late or not anchor]
    place.draft.add(Insert(place.file, anchor or body[0], lines))
    place.draft.risks.append(_COPY if late else "every caller has to pass tensors")
    return place.draft.fix("Copy the input in the first stage" if late else "Use the inputs in their order")


def _after_the_others(place: Place, body: list[ast.stmt], others: list[Traced], late: list[Traced]) -> ast.stmt | None:
    """The statement before which the copies can go as they are: the inputs ahead of them are used, and no other is."""
    names, uses = {each.name for each in late}, first_uses(place.trace)
    for index, statement in enumerate(body):
        done = [value for value, user in uses if place.happens_in(user.site, body[:index])]
        if any(place.happens_in(cut.site, body[:index]) for cut in place.trace.all(Cut)):
            return None
        if [*done, *sorted(late, key=place.trace.order)] == sorted([*others, *late], key=place.trace.order):
            return statement
        if any(getattr(each, "id", None) in names for each in syntax.walk(statement)):
            return None
    return None


def _taking(place: Place, value: Traced, *, is_copied: bool) -> Part:
    name = value.name
    line = f"{name} = {name}.clone()" if is_copied else f"{name} = {name}.view_as({name})"
    return _guarded(place, name, line)


def _guarded(place: Place, name: str, line: str) -> str:
    return f"if {name} is not None:\n\t{line}" if _may_be_none(place, place.function.node, name) else line


def _may_be_none(place: Place, function: ast.FunctionDef | ast.Lambda, name: str) -> bool:
    mentions = [each for each in syntax.names_in(function, ast.Load) if each.id == name]
    is_tested = any(
        isinstance(around := place.parent(each), ast.Compare) and isinstance(around.ops[0], (ast.Is, ast.IsNot))
        for each in mentions
    )
    positional = function.args.args[len(function.args.args) - len(function.args.defaults) :]
    has_default = any(each.arg == name for each in (*positional, *function.args.kwonlyargs))
    is_declared = any(hint.optional for each in mentions[:1] if (hint := place.declaration(each)))
    return (
        is_tested
        or has_default
        or is_declared
        or any(is_none(value) for each in mentions for value in place.values(each))
    )


def hand_on(trace: Trace, site: Site, crossing: Crossing) -> Fix:
    place = Place(trace, site)
    check_unchanged(trace, crossing.value)
    _relay(place, crossing)
    place.draft.risks.append(_COPY)
    return place.draft.fix("Hand a copy on from stage to stage")


def _relay(place: Place, crossing: Crossing) -> None:
    """Each stage that reads a value makes the copy that the next one reads."""
    partition, frame = place.trace.derived(Partition), place.site.frame
    steps = {stage: within(found[-1].reader.site, frame) for stage, found in crossing.readers.items()}
    names = {
        _name_in(place, frame, read.reader.site, crossing.value)
        for found in crossing.readers.values()
        for read in found
    }
    if len(names) != 1 or None in names:
        raise Declined("the stages do not read it from one variable")
    anchors: dict[ast.stmt, bool] = {}
    for (stage, step), (_, following) in pairwise(steps.items()):
        statement = syntax.statement_of(place.file, step.node)
        ends, starts = (
            any(place.happens_in(cut.site, [statement]) for cut in partition.cuts[i]) for i in (stage, stage - 1)
        )
        is_in_a_loop = any(loop.frame is frame and isinstance(loop.node, ast.For) for loop in step.loops)
        is_simple = isinstance(statement, (ast.Assign, ast.AugAssign, ast.Expr))
        shares = syntax.encloses(statement, following.node) or (ends and starts)
        if not is_simple or (shares and not is_in_a_loop) or not names.isdisjoint(dataflow.bound_in([statement])):
            raise Declined(f"line {statement.lineno} leaves no place for a copy in its stage")
        anchors[statement] = is_in_a_loop or not ends
    (name,) = filter(None, names)
    line = f"{name} = {name}.clone()"
    if any(line in ast.unparse(each) for statement in anchors for each in syntax.siblings(place.file, statement)):
        raise Declined("it is handed on already, and still reaches two stages")
    guarded = _guarded(place, name, line)
    for statement, is_after in anchors.items():
        place.draft.add(Insert(place.file, statement, guarded, after=is_after))


def _name_in(place: Place, frame: Frame, read: Site, value: Traced) -> str | None:
    step = within(read, frame)
    names = syntax.names_in(syntax.statement_of(place.file, step.node), ast.Load) if step.frame is frame else []
    return next((each.id for each in names if value in frame.values(each)), None)


def copy_output(trace: Trace, site: Site, value: Traced) -> Fix:
    place, partition = Place(trace, site), trace.derived(Partition)
    parts = place.node.elts if isinstance(place.node, ast.Tuple) else [place.node]
    written = next((each for each in parts if isinstance(each, ast.Name) and value in site.frame.values(each)), None)
    if (
        not written
        or len(partition.cuts) > partition.last
        or any(place.happens_in(cut.site, parts) for cut in trace.all(Cut))
    ):
        raise Declined("a copy in the `return` would not be made in the last stage")
    others = {partition.stage_of(read.reader) for read in trace.derived(reads).get(value, ())}
    layout = trace.derived(tensors.layouts).get(value)
    if others - {partition.stage_of(value), partition.last} or value.selection or (layout and layout.origin):
        raise Declined("it could not be sent to the last stage as it is")
    if not place.is_always(written, Kind.TENSOR) or any(map(is_none, place.values(written))):
        raise Declined("it is not always a tensor")
    place.replace(written, Code("$0.clone()", written))
    place.draft.risks.append(_COPY)
    return place.draft.fix("Copy it in the last stage")


def make_contiguous(trace: Trace, origin: Traced) -> Fix:
    place, partition = Place(trace, origin.site), trace.derived(Partition)
    node = place.node
    if not isinstance(node, ast.expr) or origin not in origin.site.frame.values(node):
        raise Declined("it is one of several results")
    if not place.is_always(node, Kind.TENSOR) or any(
        place.happens_in(cut.site, [node]) and trace.order(cut) > trace.order(origin)
        for ways in partition.cuts
        for cut in ways
    ):
        raise Declined("the copy would not be made before the cut")
    check_unchanged(trace, origin)
    place.replace(node, Code("$0.contiguous()", node))
    place.draft.risks.append("it is then a copy, with another layout in memory")
    return place.draft.fix("Make it contiguous")


def check_unchanged(trace: Trace, value: Traced) -> None:
    owner = flow.place_of(value)[0]
    for change in trace.all(Mutation):
        if trace.order(change) > trace.order(value) and flow.place_of(change.target)[0] is owner:
            raise Declined(f"line {change.site.node.lineno} changes it in place, which a copy would not see")
