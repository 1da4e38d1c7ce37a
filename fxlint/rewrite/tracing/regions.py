"""Proposes the pieces of a function that could move into a helper, smallest first."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from fxlint.knowledge import libraries, proxies
from fxlint.program import dataflow
from fxlint.rewrite.tracing.place import Node, Place
from fxlint.source import syntax
from fxlint.trace.record import Link, Need
from fxlint.trace.values import Collection, Tensor

MAX_EXTRA_STATEMENTS = 4
_LAZY = frozenset(f"builtins.{name}" for name in ("range", "zip", "map", "filter", "enumerate", "reversed", "iter"))
_PASSED_ON = (ast.Starred, ast.Slice, ast.FormattedValue, ast.GeneratorExp)


class Region(NamedTuple):
    """One expression, or statements that follow each other. `guards` are leading tests of an `if` that stay behind."""

    nodes: tuple[Node, ...]
    guards: tuple[ast.expr, ...] = ()

    @property
    def statements(self) -> list[ast.stmt]:
        return [node for node in self.nodes if isinstance(node, ast.stmt)]

    @property
    def returns(self) -> list[ast.Return]:
        return [each for node in self.statements for each in dataflow.own_nodes(node) if type(each) is ast.Return]

    def contains(self, node: Node) -> bool:
        return any(syntax.encloses(own, node) for own in self.nodes) and not self._is_guard(node)

    def walk(self) -> list[ast.AST]:
        guarding = {node for guard in self.guards for node in syntax.walk(guard)}
        nodes = [node for root in self.nodes for node in syntax.walk(root)]
        return [node for node in nodes if node not in guarding] if guarding else nodes

    def _is_guard(self, node: Node) -> bool:
        return any(syntax.encloses(guard, node) for guard in self.guards)


def candidates(place: Place, start: Node) -> Iterator[Region]:
    """The regions around the node where the trace stops."""
    for node in place.ancestors(start):
        if isinstance(node, ast.Lambda):
            return
        if isinstance(node, ast.stmt):
            yield from _statement_regions(place, node)
            return
        if isinstance(node, ast.expr) and _can_stand_alone(place, node):
            yield Region((node,))


def _can_stand_alone(place: Place, node: ast.expr) -> bool:
    """Whether a Proxy in the place of an expression would let the trace go on."""
    around = place.parent(node)
    if isinstance(node, (*_PASSED_ON, ast.Name)) or not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
        return False
    if isinstance(node, ast.Call) and place.library_name(node.func) in _LAZY:
        return False
    if any(demand.site.node is node and demand.parent is not node for demand in place.demands(node)):
        return False
    if isinstance(around, ast.keyword):
        around = place.parent(around)
    if isinstance(around, ast.Call):
        name = place.library_name(around.func)
        is_builtin = name.startswith("builtins.") and name != "builtins.abs"
        is_legacy_constructor = name.startswith("torch.") and name.endswith("Tensor")
        needs_value = is_builtin or is_legacy_constructor or name in proxies.NEVER_RECORDED or name.startswith("numpy.")
        return node is not around.func and not needs_value
    if isinstance(around, ast.Attribute) and isinstance(node, ast.Call):
        return place.library_name(node.func) not in libraries.DTYPE_INFO
    if isinstance(around, (ast.If, ast.IfExp, ast.While, ast.Assert)):
        return node is not around.test
    if isinstance(around, ast.withitem):
        return False
    if isinstance(around, ast.Subscript):
        return isinstance(around.ctx, ast.Load)
    is_negated = isinstance(around, ast.UnaryOp) and isinstance(around.op, ast.Not)
    is_tested = isinstance(around, ast.Compare) and not _can_stand_alone(place, around)
    return not (
        is_negated or is_tested or isinstance(around, (*_PASSED_ON[::2], ast.BoolOp, ast.For, ast.comprehension))
    )


def _statement_regions(place: Place, statement: ast.stmt) -> Iterator[Region]:
    block = syntax.siblings(place.file, statement)
    index = block.index(statement)
    if guards := _concrete_guards(place, statement):
        yield Region((statement,), guards)
    first = _with_creations(place, block, index)
    if Region((statement,)).returns and not dataflow.ends_flow([statement]):
        yield Region(tuple(block[first:]))
        return
    for last in range(index, min(index + MAX_EXTRA_STATEMENTS + 1, len(block))):
        yield Region(tuple(block[first : last + 1]))


def _concrete_guards(place: Place, statement: ast.stmt) -> tuple[ast.expr, ...]:
    """The leading tests of `if a and b:` that the tracer can decide, such as `mask is not None`."""
    if not isinstance(statement, ast.If) or statement.orelse or Region((statement,)).returns:
        return ()
    test = statement.test
    if not (isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And)) or test.lineno != test.end_lineno:
        return ()
    sites = [demand.site for demand in place.trace.demands(Need.TRUTH)]
    sites += [link.site for link in place.trace.all(Link) if link.callee.has_stops]
    stopping = {each.node for site in sites for each in site.chain()} | {place.node}
    last = len(test.values) - 1
    count = next((i for i, part in enumerate(test.values) if not stopping.isdisjoint(syntax.walk(part))), last)
    return tuple(test.values[:count])


def _with_creations(place: Place, block: list[ast.stmt], index: int) -> int:
    """The first statement to move. A list or constant tensor that the code fills must be created in the helper too."""
    filled: set[str] = set()
    for node in syntax.walk(block[index]):
        is_store = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
        subject = node.target if isinstance(node, ast.AugAssign) else getattr(node, "value", None)
        if isinstance(subject, ast.Name) and (is_store or isinstance(node, (ast.Attribute, ast.AugAssign))):
            values = place.values(subject)
            is_constant = bool(values) and all(isinstance(value, Tensor) for value in values)
            is_changed = any(isinstance(value, Collection) and value.changed for value in values)
            if is_changed or (is_constant and not isinstance(node, ast.Attribute)):
                filled.add(subject.id)
    nearby = range(max(index - MAX_EXTRA_STATEMENTS, 0), index)
    creating = [i for i in nearby if isinstance(block[i], ast.Assign) and filled & set(dataflow.bound_in([block[i]]))]
    return min(creating, default=index)
