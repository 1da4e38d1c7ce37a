"""Chooses the parameters of a postproc, and how each value can reach it."""

from __future__ import annotations

import ast

from fxlint.findings import Declined
from fxlint.index.uses import dotted_name, parts_of
from fxlint.knowledge.operations import Kind
from fxlint.program import dataflow
from fxlint.program.classes import Class, last_name
from fxlint.program.definitions import Function
from fxlint.queries.pipeline.causes import is_host
from fxlint.rewrite import constructors, proofs
from fxlint.rewrite.changes import Part
from fxlint.rewrite.draft import snake_case
from fxlint.rewrite.extraction.inputs import Input, check_evaluable, gather, renames
from fxlint.rewrite.extraction.postproc_arguments import check_argument
from fxlint.rewrite.extraction.region import Region
from fxlint.source import syntax
from fxlint.trace.flow import is_step
from fxlint.trace.record import Frame, Mutation
from fxlint.trace.values import Config, Instance, Module, Op, Partial, Tensor, Traced, leaves


def suggested_name(node: ast.expr) -> str:
    if isinstance(node, ast.Call) and last_name(node) == "get" and node.args and isinstance(node.func, ast.Attribute):
        node = ast.Subscript(node.func.value, node.args[0])
    if isinstance(node, ast.Subscript):
        key = node.slice.value if isinstance(node.slice, ast.Constant) else None
        named = snake_case(key) if isinstance(key, str) else ""
        return named if named.isidentifier() else f"{suggested_name(node.value)}_item"
    name = last_name(node).strip("_") or "value"
    return f"{name}_output" if isinstance(node, ast.Call) else name


class Inputs:
    """`owned` is an attribute that the new module has too, under the same name. Raises Declined."""

    def __init__(self, region: Region, owned: ast.expr | None = None) -> None:
        place = self._place = region.place
        self._region, self._frame, self._trace = region, place.site.frame, place.trace
        self._owned = ast.dump(owned) if owned else None
        self._computed = {
            n.site.node for n in place.trace.all(Traced) if n.site.frame is self._frame and not is_step(n)
        }
        self._changed = _changed_names(region)
        self.renames: dict[ast.expr, Part] = {}
        if region.returns:
            raise Declined("the code depends on the function that it is in")
        inputs = gather(region, self._widened, lambda use: [suggested_name(use), snake_case(ast.unparse(use))])
        for each in inputs:
            each.at_construction = bool(each.uses) and self._needs_constructor(each)
            if not each.at_construction:
                check_argument(region, each)
            check_evaluable(region, each)
        self.passed = [each for each in inputs if not each.at_construction]
        self.settings = [each for each in inputs if each.at_construction]
        self.renames |= renames(place, inputs)
        self._check_calls([use for each in inputs for use in each.uses])

    def _check_calls(self, staying: list[ast.expr]) -> None:
        place, region = self._place, self._region
        moved = [call for call in region.module_uses() if not place.happens_in(call.site, staying)]
        if moved and not self._owned:
            raise Declined(f"the code also uses `{moved[0].site.code.partition('(')[0]}`, which cannot move with it")
        changes = [
            m for m in self._trace.all(Mutation) if region.runs(m.site) and not place.happens_in(m.site, staying)
        ]
        if changes and any(isinstance(use, ast.Call) and self._stays(use) for use in staying):
            raise Declined("a module would be called before the code has changed its input in place")

    def _widened(self, read: ast.Name) -> ast.expr | None:
        """The outermost expression around a read that is best evaluated where it is now."""
        place, region = self._place, self._region
        around = place.parent(read)
        if isinstance(around, ast.AugAssign) and around.target is read:
            raise Declined(f"`{read.id}` is changed in place")
        for node in reversed([n for n in place.ancestors(read)[1:] if isinstance(n, ast.expr) and region.contains(n)]):
            if node is not region.expression and self._can_stay(node):
                return node
        if not place.is_self(read):
            aliased = {getattr(value, "inner", value) for value in place.values(read)}
            function = aliased.pop() if len(aliased) == 1 else None
            if isinstance(function, Function) and self._is_global(function, read):
                self.renames[read] = function.name
                return None
            return read
        if not isinstance(around, ast.Attribute) or not isinstance(around.ctx, ast.Load):
            raise Declined("the code uses the module itself")
        return None if ast.dump(around) == self._owned or self._reaches_otherwise(around) else around

    def _is_global(self, function: Function, user: ast.expr) -> bool:
        is_shadowed = function.name in dataflow.visible_locals(self._place.file, user)
        return not is_shadowed and self._place.symbols.lookup(self._place.scope, function.name) is function

    def _reaches_otherwise(self, node: ast.Attribute) -> bool:
        """Whether a postproc has its own way to an attribute of `self`: the mode, or a static or class method."""
        place, draft = self._place, self._place.draft
        if node.attr == "training" and last_name(node.value) == "self":
            draft.risks.append("the code reads `self.training`, and a postproc runs a step before the mode changes")
            return True
        method = next(iter(self._frame.values(node)), None)
        owner = method.owner if isinstance(method, Function) else None
        if isinstance(method, Partial) and isinstance(bound := method.arguments.get(0, ""), Class):
            owner = None if draft.symbols.subclasses(bound, bound.scope) else bound
        if owner is None:
            return False
        is_overridden = any(node.attr in each.bindings for each in draft.symbols.subclasses(owner, owner.scope))
        if is_overridden or draft.symbols.lookup(place.scope, owner.name) is not owner:
            raise Declined(f"`{node.attr}` may be overridden")
        draft.risks += [f"{each.place} may replace `{node.attr}`" for each in draft.writes(owner, node.attr)]
        self.renames[node.value] = owner.name
        return True

    def _can_stay(self, node: ast.expr) -> bool:
        place, values = self._place, self._frame.values(node)
        if not (isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)) and values):
            return False
        parts = syntax.walk(node)
        user = place.parent(node)
        is_method = isinstance(user, ast.Call) and user.func is node and isinstance(node, ast.Attribute)
        is_own = isinstance(node, ast.Attribute) and place.is_self(node.value)
        if is_method or is_own or not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return False
        if any(getattr(part, "id", None) in self._changed for part in parts) or not self._region.always_evaluates(node):
            return False
        if self._owned and any(isinstance(part, ast.Attribute) and ast.dump(part) == self._owned for part in parts):
            return False
        if isinstance(node, ast.Call) and self._stays(node):
            return True
        if isinstance(node, ast.Call) and not all(isinstance(value, Traced) and is_step(value) for value in values):
            return False
        inner = [part for part in parts if isinstance(part, ast.Call) and self._stays(part)]
        computing = (part for part in parts if isinstance(part, ast.expr) and part in self._computed)
        computes = any(not any(syntax.encloses(call, part) for call in inner) for part in computing)
        is_small = any(isinstance(v, Traced) and v.kind in (Kind.SHAPE, Kind.NUMBER, Kind.OTHER) for v in values)
        return not computes and not is_small

    def _stays(self, call: ast.Call) -> bool:
        """Whether a call is of a module, or of a method of a traced module."""
        trace = self._trace
        if any(isinstance(callee, Module) for callee in self._frame.values(call.func)):
            return True
        if any(n.op is Op.MODULE and n.site.node is call for n in trace.all(Traced)):
            return True
        return any(f.caller and f.caller.node is call and is_host(trace, f) for f in trace.all(Frame))

    def _needs_constructor(self, each: Input) -> bool:
        place, root, owner = self._place, each.uses[0], self._place.function.owner
        while isinstance(root, ast.Attribute) and not place.is_self(root.value):
            root = root.value
        nodes = (node for node in self._trace.all(Traced) if self._region.runs(node.site))
        operands = {leaf for node in nodes for value in node.inputs for leaf in leaves(value)}
        unfit = [
            leaf
            for value in each.values
            for leaf in leaves(value)
            if (isinstance(leaf, Config) and not (leaf.plain or leaf.volatile or leaf in operands))
            or (isinstance(leaf, Config) and leaf.hint and leaf.hint.cls)
            or (isinstance(leaf, Tensor) and not leaf.is_buffer)
            or (isinstance(leaf, Instance) and not isinstance(leaf, Module))
            or (isinstance(leaf, Function) and leaf.owner is None and leaf.closure is None)
        ]
        if not unfit or each.is_traced:
            return False
        if not (isinstance(root, ast.Attribute) and owner and owner.is_module):
            if all(isinstance(leaf, Config) for leaf in unfit):
                place.draft.risks.append(f"the type of {each.shown} is unknown, and fx may not be able to pass it")
            return False
        writers = [write.method for write in place.draft.later_writes(owner, root.attr) if write.method]
        if writers or root.attr not in self._trace.models.instance(owner).root.attrs:
            raise Declined(f"{syntax.quoted(root)} is not fixed by the end of `{owner.name}.__init__`")
        if not constructors.is_always_set(owner, root.attr):
            place.draft.risks.append(
                f"`{owner.name}.__init__` would read {syntax.quoted(root)}, and may not have set it"
            )
        for write in proofs.rebindings(place.draft, owner, tuple(parts_of(dotted_name(each.uses[0]))[1:])):
            place.draft.risks.append(f"{proofs.who(write)} may change {each.shown}, and the postproc keeps the first")
        return True


def _changed_names(region: Region) -> set[str]:
    """The variables that a region binds or stores into, whose parts cannot be read ahead of it."""
    found = {node.arg for node in region.walk() if isinstance(node, ast.arg)}
    for node in region.walk():
        if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            while isinstance(node, (ast.Attribute, ast.Subscript)):
                node = node.value
            found.add(getattr(node, "id", ""))
    return found
