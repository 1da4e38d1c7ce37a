"""The stages of a model as plain data: what each holds, and what it is sent."""

from dataclasses import dataclass, field

from fxlint.queries.stages import weights
from fxlint.queries.stages.partition import Partition
from fxlint.source import syntax
from fxlint.trace import tree
from fxlint.trace.record import Frame, Trace
from fxlint.trace.values import Module, Op, Traced


@dataclass
class StageOutline:
    starts_at: str | None
    modules: list[str] = field(default_factory=list)
    """The outermost ones that run in no other stage."""
    parameters: int | None = 0
    share: float | None = None
    receives: list[str] = field(default_factory=list)


def stage_outlines(trace: Trace) -> list[StageOutline]:
    partition = trace.derived(Partition)
    if partition.unread:
        return []
    stages = [StageOutline(partition.name_of(index - 1) if index else None) for index in range(partition.last + 1)]
    active = _stages_of_modules(trace, partition)
    for module in tree.descendants(trace.root):
        is_outermost = module.holder and len(active.get(module.holder[0], ())) > 1
        if module is not trace.root and (
            is_outermost or (not partition.last and module.holder and module.holder[0] is trace.root)
        ):
            is_whole = len(active.get(module, ())) == 1 or not tree.children(module)
            if is_whole:
                for index in sorted(active.get(module, ())):
                    stages[index].modules.append(
                        f"{module.path} and any after it" if _is_last_known(module) else module.path
                    )
    _count_parameters(trace, stages)
    for value, readers in partition.crossings():
        what = f"the input `{value.name}`" if value.op is Op.INPUT else _described(value, partition)
        for index in readers:
            if what not in stages[index].receives:
                stages[index].receives.append(what)
    return stages


def _is_last_known(module: Module) -> bool:
    """Of a list whose length is not known."""
    last = module.holder[0].members.entries[-1:] if module.holder else []
    return any(each.value is module and each.site and any(loop.repeated for loop in each.site.loops) for each in last)


def _stages_of_modules(trace: Trace, partition: Partition) -> dict[Module, set[int]]:
    found: dict[Module, set[int]] = {}
    for node in partition.operations:
        module = node.target if isinstance(node.target, Module) else _owner(node.site.frame)
        while module and partition.stage_of(node) not in found.setdefault(module, set()):
            found[module].add(partition.stage_of(node))
            module = module.holder[0] if module.holder else None
    return found


def _owner(frame: Frame) -> Module | None:
    while not isinstance(frame.owner, Module) and frame.caller:
        frame = frame.caller.frame
    return frame.owner if isinstance(frame.owner, Module) else None


def _count_parameters(trace: Trace, stages: list[StageOutline]) -> None:
    members = (entry for module in tree.descendants(trace.root) for entry in module.members.entries)
    has_unknown_depth = any(loop.repeated for entry in members if entry.site for loop in entry.site.loops)
    is_partly_unread = any(
        node.op is Op.OPAQUE or (node.op is Op.MODULE and node.module.is_opaque) for node in trace.all(Traced)
    )
    for weight, uses in trace.derived(weights.uses_of_weights).items():
        size = weights.size_of(weight)
        for stage in (stages[index] for index in uses):
            stage.parameters = None if size is None or stage.parameters is None else stage.parameters + size
    if has_unknown_depth or is_partly_unread:
        for stage in stages:
            stage.parameters = None
    counts = [stage.parameters for stage in stages if stage.parameters is not None]
    if len(counts) == len(stages) and any(counts):
        for stage, count in zip(stages, counts, strict=True):
            stage.share = round(count / sum(counts), 4)


def _described(value: Traced, partition: Partition) -> str:
    made = f"the result of `{value.module.path}`" if value.op is Op.MODULE else syntax.quoted(value.site.node)
    return f"{made} from stage {partition.stage_of(value)}"
