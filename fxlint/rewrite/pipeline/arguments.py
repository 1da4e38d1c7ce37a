"""What may be an argument of a postproc: a traced value is replayed from the batch, and any other is frozen."""

from __future__ import annotations

import ast
import re

from fxlint.findings import Declined
from fxlint.knowledge.train_pipeline import FLAT_COLLECTIONS_SINCE
from fxlint.program.classes import last_name
from fxlint.program.definitions import Library, Value
from fxlint.queries.pipeline.routes import holds_nodes
from fxlint.queries.pipeline.verdicts import Pipeline
from fxlint.rewrite.draft import Draft
from fxlint.rewrite.pipeline.instances import owner_of
from fxlint.rewrite.pipeline.region import Region
from fxlint.source import syntax
from fxlint.trace.record import Mutation, Trace
from fxlint.trace.values import Collection, Config, Const, Op, Tensor, Traced, Unknown, leaves, options

_DTYPE = re.compile(r"torch\.(b?float\d*|u?int\d*|long|short|half|double|bool)")


def check_argument(draft: Draft, trace: Trace, region: Region, node: ast.expr, values: list[Value]) -> None:
    written = f"`{region.file.code(node)}`"
    for value in values:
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
        if not holds_nodes(value) and isinstance(node, ast.Attribute):
            check_never_changed(draft, region, node.attr)


def is_literal(value: Value) -> bool:
    """Whether fx keeps a value in a graph as it is."""
    if isinstance(value, Library):
        return _DTYPE.fullmatch(value.name) is not None
    return isinstance(value, Const) or (isinstance(value, Config) and value.plain and not value.volatile)


def check_never_changed(draft: Draft, region: Region, attribute: str) -> None:
    """The tracer sees the assignments in the model's own methods. This looks for the others."""
    owner = owner_of(region.site)
    subclasses = draft.symbols.subclasses(owner, owner.scope)
    changers = [cls.name for cls in subclasses if attribute in cls.later_writers.keys() - owner.later_writers.keys()]
    filling = re.compile(rf"\.{attribute}(\.(append|extend|insert|pop|remove|update|clear|add)\(|\[.*\] *[-+]?=[^=])")
    for cls in (*owner.mro, *subclasses):
        later = (method for method in cls.methods if method.name != "__init__")
        changers += [f"{cls.name}.{method.name}" for method in later if filling.search(cls.scope.file.code(method))]
    for scope in draft.symbols.project.scopes_mentioning(owner.scope, owner.name):
        for node in syntax.walk(scope.file.tree) if f".{attribute}" in scope.file.text else ():
            is_set = isinstance(node, ast.Attribute) and node.attr == attribute and isinstance(node.ctx, ast.Store)
            if is_set and isinstance(node, ast.Attribute) and last_name(node.value) != "self":
                changers.append(f"{scope.file.path.name}:{node.lineno}")
    draft.risks += [f"`{who}` changes `{attribute}`, and the pipeline freezes its first value" for who in changers]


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
