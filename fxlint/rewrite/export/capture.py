"""Repairs for what torch.export cannot capture, or drops."""

import ast

from fxlint.findings import Declined, Fix
from fxlint.knowledge import exporting
from fxlint.knowledge.operations import Kind
from fxlint.program.classes import last_name
from fxlint.queries.modes import Context
from fxlint.queries.stages import tensors
from fxlint.rewrite.changes import Code, Moved, Part, Pass, Restate
from fxlint.rewrite.export import branches, checks
from fxlint.rewrite.extraction.region import Region
from fxlint.rewrite.place import Place
from fxlint.rewrite.tracing import shapes
from fxlint.source import syntax
from fxlint.trace.record import Mutation, Need, Obstacle, Site, Trace
from fxlint.trace.staging import Cut
from fxlint.trace.values import Traced, is_data


def decide_in_the_graph(trace: Trace, site: Site) -> Fix:
    place = Place(trace, site)
    statement = syntax.statement_of(place.file, place.node)
    if isinstance(statement, (ast.If, ast.Assert)) and syntax.is_check(statement):
        return checks.repair_check(place, statement)
    return branches.choose_in_the_graph(place)


def skip_validation(trace: Trace, site: Site) -> Fix:
    place, call = Place(trace, site), site.node
    if not (isinstance(call, ast.Call) and exporting.is_distribution(place.library_name(call.func))):
        raise Declined("no rewrite is known that keeps its meaning")
    if any(each.arg in (None, "validate_args") for each in call.keywords):
        raise Declined("its keywords may ask for the check")
    place.draft.add(Pass(place.file, call, Code("_(validate_args=False)")))
    place.draft.risks.append("arguments that are out of range no longer raise")
    return place.draft.fix("Pass `validate_args=False`")


def keep_size_symbolic(trace: Trace, site: Site, need: Need) -> Fix:
    place = Place(trace, site, Obstacle.LENGTH if need is Need.LENGTH else Obstacle.CONVERSION)
    attempt = {Need.LENGTH: shapes.length, Need.NUMBER: shapes.needless_int}.get(need)
    if not (attempt and (fix := attempt(place))):
        raise Declined("Python needs the size itself")
    return fix


def use_item(trace: Trace, site: Site, value: Traced) -> Fix:
    place = Place(trace, site)
    call, user = place.node, place.parent(place.node)
    name = place.library_name(call.func) if isinstance(call, ast.Call) and len(call.args) == 1 else ""
    if not isinstance(call, ast.Call) or name not in ("builtins.float", "builtins.int"):
        raise Declined("Python needs the number itself")
    if name == "builtins.int" and not tensors.is_integer(value):
        raise Declined("`int` may round, which `.item()` does not")
    if not (isinstance(user, (ast.BinOp, ast.Call)) and place.is_always(user, Kind.TENSOR)):
        raise Declined("the number does not go straight into an operation on a tensor")
    if any(place.happens_in(cut.site, [user]) and trace.order(cut) > trace.order(value) for cut in trace.all(Cut)):
        raise Declined("the number would have to cross a cut")
    if not place.is_always(call.args[0], Kind.TENSOR):
        raise Declined("its argument is not always a tensor")
    place.replace(call, Code("$0.item()", call.args[0]))
    place.draft.risks.append("`.item()` keeps the tensor's kind of number, and needs a tensor")
    return place.draft.fix("Use `.item()`")


def detach_for_data(trace: Trace, site: Site) -> Fix:
    place = Place(trace, site)
    node = place.node
    if not isinstance(node, ast.Attribute) or not isinstance(node.ctx, ast.Load):
        raise Declined("it is assigned to")
    place.replace(node, Code("$0.detach()", node.value))
    place.draft.risks.append("autograd notices a change that is made through `.detach()`, and not one through `.data`")
    return place.draft.fix("Use `.detach()`")


def detach_results(trace: Trace, context: Context) -> Fix:
    """A block that only computes values gives the same ones outside its context, once they are detached."""
    place = Place(trace, context.site)
    block = syntax.statement_of(place.file, place.node)
    if not isinstance(block, ast.With) or len(block.items) > 1 or block.items[0].optional_vars:
        raise Declined("it is not a `with` block of its own")
    if context.name == "autocast" or not context.is_on or (context.name == "set_grad_enabled"):
        raise Declined("the block would compute something else without it")
    assigned = {
        name: each.value for each in block.body if (name := _variable_of(each)) and isinstance(each, ast.Assign)
    }
    changes = any(place.happens_in(each.site, block.body) for each in trace.all(Mutation))
    if changes or not all(map(_variable_of, block.body)):
        raise Declined("the block does more than give values to variables")
    detached: dict[ast.expr, Part] = {}
    for result in (assigned[name] for name in Region(place, tuple(block.body)).outputs):
        values = place.values(result)
        if all(
            isinstance(each, Traced) and each.kind is Kind.TENSOR and place.happens_in(each.site, block.body)
            for each in values
        ):
            if not (isinstance(result, ast.Call) and last_name(result) == "detach"):
                detached[result] = Code("$0.detach()", result)
        elif not all(map(is_data, values)):
            raise Declined(f"{syntax.quoted(result)} is not known to be a new tensor")
    place.draft.add(Restate(place.file, [block], Moved(place.file, block.body, detached, with_comments=True)))
    place.draft.risks.append("the block's activations are kept until its results are detached, which costs memory")
    return place.draft.fix(f"Detach the results instead of using `{context.name}`")


def _variable_of(statement: ast.stmt) -> str | None:
    is_simple = isinstance(statement, ast.Assign) and len(statement.targets) == 1
    return getattr(statement.targets[0], "id", None) if is_simple and isinstance(statement, ast.Assign) else None


def stop_reentering(trace: Trace, site: Site) -> Fix:
    place = Place(trace, site)
    call = place.node
    assert isinstance(call, ast.Call)
    if any(each.arg is None for each in call.keywords):
        raise Declined("its keywords are unpacked")
    if given := next((each.value for each in call.keywords if each.arg == "use_reentrant"), None):
        place.replace(given, "False")
    else:
        place.draft.add(Pass(place.file, call, Code("_(use_reentrant=False)")))
    place.draft.risks.append(
        "the other kind of checkpoint recomputes at other times, and the stages drop it altogether"
    )
    return place.draft.fix("Pass `use_reentrant=False`")
