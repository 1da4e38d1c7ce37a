"""The repair for a split point on a container that is looped over."""

import ast

from fxlint.findings import Declined, Fix
from fxlint.knowledge import libraries
from fxlint.queries.stages.partition import Partition
from fxlint.rewrite.changes import Replace
from fxlint.rewrite.draft import Draft, quoted
from fxlint.trace import tree
from fxlint.trace.record import Trace
from fxlint.trace.staging import Placed
from fxlint.trace.values import Module


def cut_at_a_member(trace: Trace, placed: Placed) -> Fix:
    point, container = placed.point, placed.module
    if not (
        container
        and container.lineage & libraries.CONTAINERS - {libraries.MODULE_DICT}
        and point.site
        and isinstance(point.site.node, ast.Constant)
    ):
        raise Declined("where to cut instead is a choice")
    partition, members = trace.derived(Partition), tree.children(container)
    runs = {name: _operations_of(partition, member) for name, member in members}
    name = members[-1 if point.is_after else 0][0] if members else tree.ANY_NAME
    own = runs.get(name, [])
    if name == tree.ANY_NAME and not point.is_after:
        name = "0"
    every = sorted(index for found in runs.values() for index in found)
    is_at_the_edge = own and (own[-1] == every[-1] if point.is_after else own[0] == every[0])
    if name == tree.ANY_NAME or not is_at_the_edge or own != list(range(own[0], own[-1] + 1)):
        raise Declined("its members do not each run once, in their order")
    before = own[-1] + 1 if point.is_after else own[0]
    around = partition.operations[max(before - 1, 0) : before + 1]
    if len(around) < 2 or len(set(map(partition.stage_of, around))) > 1:
        raise Declined("a cut there would leave a stage empty")
    draft, scope = Draft(trace.symbols), point.site.frame.scope
    draft.add(Replace(scope.file, point.site.node, quoted(scope, f"{point.name}.{name}")))
    draft.risks.append("the model is then cut into one more stage")
    return draft.fix(f"Cut at `{point.name}.{name}`")


def _operations_of(partition: Partition, module: Module) -> list[int]:
    """Their places among all."""
    inside = set(tree.descendants(module))
    return [
        index
        for index, node in enumerate(partition.operations)
        if node.target in inside or any(each.frame.owner is module for each in node.site.chain())
    ]
