"""Works out what a region needs from around it, and how each of those values can reach a postproc."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from fxlint.findings import Declined, Edit
from fxlint.knowledge.operations import Kind
from fxlint.program.classes import Class, last_name, self_name
from fxlint.program.definitions import Function, Value
from fxlint.queries.pipeline.causes import is_host
from fxlint.rewrite import text
from fxlint.rewrite.draft import Draft, first_free, snake_case
from fxlint.rewrite.pipeline.arguments import check_argument, check_never_changed
from fxlint.rewrite.pipeline.region import Region, calls_modules
from fxlint.source import syntax
from fxlint.trace.flow import is_step
from fxlint.trace.record import Frame, Trace
from fxlint.trace.values import Config, Instance, Module, Op, Partial, Tensor, Traced, leaves

_LAZY = (ast.IfExp, ast.BoolOp, ast.Lambda, ast.If, ast.Try, ast.While)
_UNMOVABLE = (ast.Yield, ast.YieldFrom, ast.Await, ast.NamedExpr, ast.Return, ast.Global, ast.Nonlocal, ast.Delete)


@dataclass
class Input:
    name: str
    node: ast.expr
    values: list[Value]
    at_construction: bool = False
    """Whether it is handed to the constructor, because fx cannot carry it through a graph."""


@dataclass
class Inputs:
    found: dict[str, Input] = field(default_factory=dict)
    """By the dump of their expressions."""
    renames: list[Edit] = field(default_factory=list)

    def passed(self, at_construction: bool) -> list[Input]:
        return [each for each in self.found.values() if each.at_construction is at_construction]


def suggested_name(node: ast.expr) -> str:
    if isinstance(node, ast.Call) and last_name(node) == "get" and node.args and isinstance(node.func, ast.Attribute):
        node = ast.Subscript(node.func.value, node.args[0])
    if isinstance(node, ast.Subscript):
        key = node.slice.value if isinstance(node.slice, ast.Constant) else None
        named = snake_case(key) if isinstance(key, str) else ""
        return named if named.isidentifier() else f"{suggested_name(node.value)}_item"
    name = last_name(node).strip("_") or "value"
    return f"{name}_output" if isinstance(node, ast.Call) else name


def inputs_of(draft: Draft, trace: Trace, region: Region, owned: ast.expr | None = None) -> Inputs:
    """`owned` is an attribute that the new module has too, under the same name."""
    return _Collector(draft, trace, region, owned).collect()


class _Collector:
    def __init__(self, draft: Draft, trace: Trace, region: Region, owned: ast.expr | None) -> None:
        assert region.frame.function
        self.draft, self.trace, self.region, self.frame = draft, trace, region, region.frame
        self.owned = ast.dump(owned) if owned else None
        self.self_name = self_name(region.frame.function.node)
        self.inputs = Inputs()
        self.lifted: list[ast.expr] = []
        nodes = [node for part in region.parts for node in syntax.walk(part)]
        if any(isinstance(n, _UNMOVABLE) or (isinstance(n, ast.Name) and n.id in ("locals", "vars")) for n in nodes):
            raise Declined("the code depends on the function that it is in")
        stored = {name.id for part in region.parts for name in syntax.names_in(part, ast.Store)}
        self.bound = stored | {node.arg for node in nodes if isinstance(node, ast.arg)}
        self.set_so_far: set[str] = set()
        self.computed = {n.site.node for n in trace.all(Traced) if n.site.frame is self.frame and not is_step(n)}

    def collect(self) -> Inputs:
        for part in self.region.parts:
            self.visit(part, lazy=False, is_root=True)
        lifted = [Region(self.region.site, node) for node in self.lifted]
        stays = next(
            (
                call
                for call in calls_modules(self.trace, self.region)
                if not any(each.runs(call.site) for each in lifted)
            ),
            None,
        )
        if stays and not self.owned:
            raise Declined(f"the code also uses `{stays.site.code.partition('(')[0]}`, which cannot move with it")
        return self.inputs

    def visit(self, node: ast.AST, lazy: bool, is_root: bool = False) -> None:
        if isinstance(node, ast.Name):
            self.visit_name(node)
        elif (isinstance(node, ast.expr) and ast.dump(node) == self.owned) or (
            isinstance(node, ast.Attribute) and self.is_self(node.value) and self.visit_own(node)
        ):
            return
        elif isinstance(node, ast.expr) and not is_root and self.is_liftable(node, lazy):
            self.lift(node)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and not self.is_self(node.func.value):
            for child in (node.func.value, *node.args, *node.keywords):
                self.visit(child, lazy)
        else:
            for child in _in_order_of_evaluation(node):
                self.visit(child, lazy or isinstance(node, _LAZY))

    def is_self(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id == self.self_name

    def is_local(self, name: str) -> bool:
        assert self.frame.function
        around = syntax.ancestors(self.region.file, self.frame.function.node)
        nodes = (node for outer in around if isinstance(outer, ast.FunctionDef) for node in syntax.walk(outer))
        return name in self.frame.locals or any(
            (isinstance(node, ast.arg) and node.arg == name)
            or (isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store))
            for node in nodes
        )

    def visit_name(self, node: ast.Name) -> None:
        around = syntax.ancestors(self.region.file, node)
        if node.id in {p.arg for a in around if isinstance(a, ast.Lambda) for p in a.args.args} & self.bound:
            return
        if isinstance(node.ctx, ast.Store):
            if isinstance(syntax.parent(self.region.file, node), ast.AugAssign) and node.id not in self.set_so_far:
                raise Declined(f"`{node.id}` is changed in place")
            self.set_so_far.add(node.id)
        elif self.is_self(node) or node.id == "super":
            raise Declined("the code uses the module itself")
        elif node.id not in self.set_so_far and self.is_local(node.id):
            aliased = {getattr(value, "inner", value) for value in self.frame.values(node)}
            function = aliased.pop() if len(aliased) == 1 else None
            if isinstance(function, Function) and self.is_global(function):
                self.inputs.renames.append(text.replace(self.region.file, node, function.name))
            else:
                self.lift(node)

    def is_global(self, function: Function) -> bool:
        return self.draft.symbols.lookup(self.frame.scope, function.name) is function and not self.is_local(
            function.name
        )

    def visit_own(self, node: ast.Attribute) -> bool:
        """Handle an attribute of `self` that is not passed in: the mode, or a static or class method."""
        values = self.frame.values(node)
        if node.attr == "training" and self.self_name == "self":
            self.draft.risks.append(
                "the code reads `self.training`, and a postproc runs a step before the mode changes"
            )
            return True
        method = values[0] if values else None
        owner = method.owner if isinstance(method, Function) else None
        if isinstance(method, Partial) and isinstance(bound := method.arguments.get(0, ""), Class):
            owner = None if self.draft.symbols.subclasses(bound, bound.scope) else bound
        if owner:
            reachable = self.draft.symbols.lookup(self.frame.scope, owner.name) is owner
            if not reachable or any(node.attr in c.bindings for c in self.draft.symbols.subclasses(owner, owner.scope)):
                raise Declined(f"`{node.attr}` may be overridden")
            self.inputs.renames.append(text.replace(self.region.file, node.value, owner.name))
            return True
        return False

    def is_liftable(self, node: ast.expr, lazy: bool) -> bool:
        """Whether an expression is best evaluated where it is now, and its value passed in."""
        names = syntax.names_in(node, ast.Load)
        if not isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)) or any(n.id in self.bound for n in names):
            return False
        if isinstance(node, ast.Attribute) and self.is_self(node.value):
            return True
        values = self.frame.values(node)
        if lazy or not values or not any(self.is_local(name.id) for name in names):
            return False
        if isinstance(node, ast.Call) and self.stays(node):
            return True
        if isinstance(node, ast.Call) and not all(isinstance(value, Traced) and is_step(value) for value in values):
            return False
        inner = [n for n in syntax.walk(node) if isinstance(n, ast.Call) and self.stays(n)]
        computes = any(
            n in self.computed and not any(syntax.encloses(c, n) for c in inner)
            for n in syntax.walk(node)
            if isinstance(n, ast.expr)
        )
        return not computes and not any(
            isinstance(v, Traced) and v.kind in (Kind.SHAPE, Kind.NUMBER, Kind.OTHER) for v in values
        )

    def stays(self, call: ast.Call) -> bool:
        """Whether a call is of a module, or of a method of a traced module."""
        if any(isinstance(callee, Module) for callee in self.frame.values(call.func)):
            return True
        if any(n.op is Op.MODULE and n.site.node is call for n in self.trace.all(Traced)):
            return True
        return any(f.caller and f.caller.node is call and is_host(self.trace, f) for f in self.trace.all(Frame))

    def lift(self, node: ast.expr) -> None:
        key = ast.dump(node) + (str(id(node)) if isinstance(node, ast.Call) else "")
        if key not in self.inputs.found:
            values = self.frame.values(node)
            at_construction = self.needs_constructor(node, values)
            if not at_construction:
                check_argument(self.draft, self.trace, self.region, node, values)
            self.inputs.found[key] = Input(self.name_for(node), node, values, at_construction)
        each = self.inputs.found[key]
        self.lifted.append(node)
        if each.at_construction or not isinstance(node, ast.Name):
            self.inputs.renames.append(text.replace(self.region.file, node, "self." * each.at_construction + each.name))

    def name_for(self, node: ast.expr) -> str:
        if isinstance(node, ast.Name):
            return node.id
        visible = {n.id for part in self.region.parts for n in syntax.walk(part) if isinstance(n, ast.Name)}
        taken = visible | {each.name for each in self.inputs.found.values()} | {"self", "training", "forward", "type"}
        name = suggested_name(node)
        return first_free([name, snake_case(ast.unparse(node))], taken.__contains__)

    def needs_constructor(self, node: ast.expr, values: list[Value]) -> bool:
        root = node
        while isinstance(root, ast.Attribute) and not self.is_self(root.value):
            root = root.value
        operands = {
            leaf for n in self.trace.all(Traced) if self.region.runs(n.site) for v in n.inputs for leaf in leaves(v)
        }
        unfit = [
            leaf
            for value in values
            for leaf in leaves(value)
            if (isinstance(leaf, Config) and not (leaf.plain or leaf.volatile or leaf in operands))
            or (isinstance(leaf, Tensor) and not leaf.is_buffer)
            or (isinstance(leaf, Instance) and not isinstance(leaf, Module))
            or (isinstance(leaf, Function) and leaf.owner is None and leaf.closure is None)
        ]
        if not unfit or any(isinstance(leaf, Traced) for value in values for leaf in leaves(value)):
            return False
        owner = self.frame.function.owner if self.frame.function else None
        if not (isinstance(root, ast.Attribute) and owner and owner.is_module):
            if all(isinstance(leaf, Config) for leaf in unfit):
                self.draft.risks.append(
                    f"the type of `{ast.unparse(node)}` is unknown, and fx may not be able to pass it"
                )
            return False
        if root.attr not in self.trace.models.instance(owner).root.attrs or root.attr in owner.later_writers:
            raise Declined(f"`{ast.unparse(root)}` is not fixed by the end of `{owner.name}.__init__`")
        subclasses = self.draft.symbols.subclasses(owner, owner.scope)
        if any(f".{root.attr} = " in subclass.text for subclass in subclasses):
            raise Declined(f"a subclass replaces `{ast.unparse(root)}`")
        check_never_changed(self.draft, self.region, root.attr)
        return True


def _in_order_of_evaluation(node: ast.AST) -> Iterator[ast.AST]:
    first = {
        ast.Assign: "value",
        ast.AnnAssign: "value",
        ast.AugAssign: "value",
        ast.For: "iter",
        ast.comprehension: "iter",
    }.get(type(node))
    early = [getattr(node, first)] if first else list(getattr(node, "generators", ()))
    yield from filter(None, early)
    skipped = [*early, getattr(node, "annotation", None)]
    yield from (child for child in syntax.children(node) if not any(child is each for each in skipped))
