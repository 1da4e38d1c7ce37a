"""A piece of a function that may move out of it, and what the rest of the function needs from that piece.

    if mask is not None and x.size(1) > n:      # `mask is not None` is a *guard*: the tracer decides it, so it stays
        x = x[:, :n]                            # `x` and `n` are *free reads*, which become parameters
    return self.fc(x)                           # `x` is read afterwards, so it is an *output*

Here `x` is also *handed through*, since the region may leave it as it was.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from fxlint.findings import Declined
from fxlint.program import dataflow
from fxlint.rewrite.place import Node, Place
from fxlint.source import syntax
from fxlint.trace.record import Site
from fxlint.trace.values import Op, Traced

_TIED_TO_THE_FUNCTION = (
    *(ast.Yield, ast.YieldFrom, ast.Await, ast.Global, ast.Nonlocal, ast.NamedExpr, ast.Delete),
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom, ast.Try, ast.Match),
)
_MAY_BE_TIED = frozenset({*_TIED_TO_THE_FUNCTION, ast.Name, ast.Attribute, ast.keyword, ast.Break, ast.Continue})
_FRAME_NAMES = frozenset({"super", "__class__", "locals", "vars", "eval", "exec"})
_OF_THE_STACK = frozenset({"stacklevel", "currentframe", "_getframe", "extract_stack"})


@dataclass(frozen=True)
class Region:
    """Statements that follow each other, an expression, or both. `guards` are leading tests of an `if` that stay."""

    place: Place
    statements: tuple[ast.stmt, ...] = ()
    expression: ast.expr | None = None
    guards: tuple[ast.expr, ...] = ()

    @cached_property
    def nodes(self) -> list[Node]:
        return [*self.statements, *filter(None, [self.expression])]

    @cached_property
    def returns(self) -> list[ast.Return]:
        return [each for node in self.statements for each in dataflow.own_nodes(node) if type(each) is ast.Return]

    @cached_property
    def bound(self) -> list[str]:
        """The variables that it may bind."""
        return dataflow.bound_in(self.nodes)

    @cached_property
    def bound_before(self) -> set[str]:
        """The variables that are sure to have a value where it starts."""
        return dataflow.bound_before(self.place.file, self.nodes[0])

    def contains(self, node: Node) -> bool:
        return node in self._inside

    def walk(self, without: Sequence[ast.expr] = ()) -> Iterable[ast.AST]:
        if not without:
            return self._inside
        staying = set[ast.AST]().union(*map(syntax.walk, without))
        return [node for node in self._inside if node not in staying]

    @cached_property
    def _inside(self) -> dict[ast.AST, None]:
        """In order, without the guards."""
        found = dict.fromkeys(chain.from_iterable(map(syntax.walk, self.nodes)))
        for node in (node for guard in self.guards for node in syntax.walk(guard)):
            found.pop(node, None)
        return found

    def runs(self, site: Site) -> bool:
        """Whether something happens in the region, or in a function that it calls."""
        return self.place.happens_in(site, self.nodes)

    def module_uses(self) -> list[Traced]:
        return [n for n in self.place.trace.all(Traced) if n.op in (Op.MODULE, Op.PARAMETER) and self.runs(n.site)]

    def always_evaluates(self, node: ast.AST) -> bool:
        """Whether it evaluates a part of itself exactly once, with no check or jump ahead of that."""
        for root in self.nodes:
            if dataflow.is_unconditional(self.place.file, node, root):
                return not isinstance(node, ast.Name) or node in self._flow[0]
            if not isinstance(root, (ast.Assign, ast.AnnAssign, ast.AugAssign)):
                break
        return False

    @cached_property
    def free_reads(self) -> list[ast.Name]:
        """The reads of each variable whose earlier value it needs."""
        visible = dataflow.visible_locals(self.place.file, self.nodes[0])
        needed = {name.id for name in self._flow[0] if name.id in visible and self.contains(name)}
        return [
            name for node in self.nodes for name in dataflow.reads(node) if name.id in needed and self.contains(name)
        ]

    @cached_property
    def outputs(self) -> dict[str, list[ast.Name]]:
        """The variables that it sets and that are read afterwards, with those reads."""
        if not self.statements or self.returns:
            return {}
        # A tensor that is changed in place is handed back, so that the graph shows that its readers depend on that.
        stores = (node for node in self.walk() if type(node) is ast.Subscript and isinstance(node.ctx, ast.Store))
        changed = [node.value.id for node in stores if isinstance(node.value, ast.Name)]
        function = self.place.function_of(self.statements[0])
        own = dataflow.scope_names(function)
        names = [name for name in (*dataflow.bound_in(self.statements), *changed) if name in own]
        if not names:
            return {}
        # In a loop, a read in the region itself follows the region only if it can see an earlier pass.
        later = dataflow.reads_after(self.place.file, self.statements[-1])
        later = [read for read in later if (read in self._flow[0] and not self.expression) or not self.contains(read)]
        if self.expression and self._is_in_a_loop:
            later += filter(self.contains, self._flow[0])
        reads = {name: [read for read in later if read.id == name] for name in names}
        return {name: found for name, found in reads.items() if found or syntax.reads_own_frame(function)}

    @property
    def handed_through(self) -> list[str]:
        """The outputs that it may leave as they were."""
        return [name for name in self.outputs if name not in self._flow[1]]

    @property
    def _is_in_a_loop(self) -> bool:
        return any(isinstance(each, (ast.For, ast.While)) for each in self.place.ancestors(self.nodes[0])[1:])

    @cached_property
    def _flow(self) -> tuple[list[ast.Name], set[str]]:
        """The reads that may see an earlier value, and the variables that it is sure to bind."""
        sure: set[str] = set()
        return dataflow.exposed_reads(self.nodes, sure), sure

    def check_movable(self, staying: Sequence[ast.expr]) -> None:
        """`staying` are the parts that become arguments."""
        place = self.place
        definitions = (a for a in place.ancestors(self.nodes[0]) if isinstance(a, (ast.FunctionDef, ast.ClassDef)))
        tied_names = _FRAME_NAMES.union(*(syntax.type_parameters(place.file, each) for each in definitions))
        for node in [node for node in self.walk(staying) if type(node) in _MAY_BE_TIED]:
            if (
                type(node) is ast.Name
                and node.id not in tied_names
                and node.id[0] != "_"
                and node.id not in _OF_THE_STACK
            ):
                continue  # most are
            row, name = getattr(node, "lineno", 0), getattr(node, "id", None) or getattr(node, "attr", "")
            if type(node) in _TIED_TO_THE_FUNCTION or (type(node) is ast.Name and name in tied_names):
                raise Declined(f"line {row} only works in the function that it is in")
            if isinstance(node, (ast.Break, ast.Continue)):
                loop = next(each for each in place.ancestors(node) if isinstance(each, (ast.For, ast.While)))
                if not self.contains(loop):
                    raise Declined(f"the jump at line {row} cannot leave a helper")
            if name.startswith("__") and not name.endswith("__"):
                raise Declined(f"the private name `{name}` means something else outside its class")
            if name in _OF_THE_STACK or (isinstance(node, ast.keyword) and node.arg in _OF_THE_STACK):
                place.draft.risks.append(f"line {row} counts the calls that lead to it, and would meet one more")
        if _shares_variables(place.function_of(self.nodes[0])):
            raise Declined("the function shares variables through `global` or `nonlocal`")
        for name in self.handed_through:
            if name not in self.bound_before:
                raise Declined(f"`{name}` may be unset where the moved code would return it")
        place.check_is_not_caught(self.nodes[0])


@syntax.remembered
def _shares_variables(function: ast.AST) -> bool:
    return any(isinstance(node, (ast.Global, ast.Nonlocal)) for node in syntax.walk(function))
