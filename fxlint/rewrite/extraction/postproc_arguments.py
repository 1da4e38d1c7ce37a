"""What may be an argument of a postproc: a traced value is replayed from the batch, and any other is frozen."""

from __future__ import annotations

import ast
import re

from fxlint.findings import Declined
from fxlint.knowledge.train_pipeline import FLAT_COLLECTIONS_SINCE
from fxlint.program.definitions import Library, Value
from fxlint.queries.pipeline.routes import holds_nodes
from fxlint.queries.pipeline.verdicts import Pipeline
from fxlint.rewrite.extraction.inputs import Input
from fxlint.rewrite.extraction.region import Region
from fxlint.trace.record import Mutation, Trace
from fxlint.trace.values import Collection, Config, Const, Op, Tensor, Traced, Unknown, leaves, options

_DTYPE = re.compile(r"torch\.(b?float\d*|u?int\d*|long|short|half|double|bool)")


def check_argument(region: Region, each: Input) -> None:
    draft, trace, written = region.place.draft, region.place.trace, each.shown
    is_unpacked = bool(each.uses) and all(isinstance(region.place.parent(use), ast.Starred) for use in each.uses)
    for value in each.values:
        if is_unpacked and isinstance(value, Collection) and value.type == "tuple" and holds_nodes(value):
            each.as_list, value = True, Collection("list", value.entries)
        if isinstance(value, Collection) and not _can_be_rebuilt(trace, value):
            raise Declined(f"{written} is a collection that the pipeline cannot hand to a postproc")
        for leaf in leaves(value):
            if isinstance(leaf, Config) and leaf.volatile:
                raise Declined(f"{written} can change, and the pipeline would freeze it at its first value")
            if isinstance(leaf, Tensor) or (isinstance(leaf, Traced) and leaf.op is Op.PARAMETER):
                raise Declined(f"{written} is a tensor of the model's, which the pipeline cannot hand to a postproc")
            if isinstance(leaf, Traced) and leaf.assigned and _was_assigned(trace, region, leaf):
                raise Declined(f"a field of {written} is assigned here, and a postproc would see the old value")
            if isinstance(leaf, Unknown):
                draft.risks.append(f"{written} could not be analysed")
            elif not isinstance(leaf, (Traced, Config)) and not is_literal(leaf):
                raise Declined(f"{written} is not a value that the pipeline can hand to a postproc")


def is_literal(value: Value) -> bool:
    """Whether fx keeps a value in a graph as it is."""
    if isinstance(value, Library):
        return _DTYPE.fullmatch(value.name) is not None
    return isinstance(value, Const) or (isinstance(value, Config) and value.plain and not value.volatile)


def _can_be_rebuilt(trace: Trace, collection: Collection) -> bool:
    if not holds_nodes(collection):
        return collection.type != "set"
    inner = (option for entry in collection.entries for option in options(entry.value))
    is_flat = not any(isinstance(each, Collection) and holds_nodes(each) for each in inner)
    return is_flat and collection.type in ("list", "dict") and trace.derived(Pipeline).version >= FLAT_COLLECTIONS_SINCE


def _was_assigned(trace: Trace, region: Region, value: Traced) -> bool:
    uses = [trace.order(node) for node in trace.all(Traced) if region.runs(node.site)]
    assignments = [m for m in trace.all(Mutation) if m.target is value and not region.runs(m.site)]
    return any(trace.order(assignment) < max(uses, default=0) for assignment in assignments)
