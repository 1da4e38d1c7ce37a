"""Works out the parameters of a helper, and checks that fx can store each argument in a graph."""

import ast
from dataclasses import dataclass, field

from fxlint.findings import Declined
from fxlint.knowledge.operations import TENSOR_ATTRIBUTES, Kind
from fxlint.program import dataflow
from fxlint.program.classes import decorator_names, self_name
from fxlint.program.definitions import Library, Value
from fxlint.rewrite.draft import first_free, snake_case
from fxlint.rewrite.tracing.place import Place
from fxlint.rewrite.tracing.regions import Region
from fxlint.source import syntax
from fxlint.trace import tree
from fxlint.trace.conditions import ALWAYS, NEVER
from fxlint.trace.values import (
    Collection,
    Config,
    Const,
    Instance,
    Module,
    Parameter,
    Tensor,
    Traced,
    Unknown,
    guarded,
    is_none,
    leaves,
)

_DATA_METHODS = frozenset({"items", "keys", "values", "get", "index", "count"})


@dataclass
class Input:
    """A parameter, the argument for it, and the expressions of the region that it stands for."""

    name: str
    argument: str
    uses: list[ast.expr] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)

    @property
    def modules(self) -> list[Module]:
        return [leaf for value in self.values for leaf in leaves(value) if isinstance(leaf, Module)]

    @property
    def is_tensor(self) -> bool:
        return any(isinstance(v, Tensor) or (isinstance(v, Traced) and v.kind is Kind.TENSOR) for v in self.values)

    @property
    def is_traced(self) -> bool:
        return any(isinstance(leaf, Traced) for value in self.values for leaf in leaves(value))


def inputs_of(place: Place, region: Region) -> list[Input]:
    """The inputs of a region, tensors and traced ones first. Operands keep their order of evaluation."""
    visible = dataflow.visible_locals(place.file, region.nodes[0])
    exposed = {name for name in dataflow.exposed_reads(region.nodes, set()) if name.id in visible}
    needed = {name.id for name in exposed if region.contains(name)}
    rebound = set(dataflow.bound_in(region.nodes))
    operands = _operands_left_outside(place, region)
    taken = {node.id for node in region.walk() if isinstance(node, ast.Name)} | {
        node.arg for node in region.walk() if isinstance(node, ast.arg)
    }
    found: dict[str, Input] = {}

    def add(use: ast.expr, key: str) -> None:
        if key not in found:
            name = use.id if isinstance(use, ast.Name) else first_free(_names_for(use), taken.__contains__)
            taken.add(name)
            found[key] = Input(name, place.source(use) if use in operands else key)
        found[key].uses.append(use)
        found[key].values.extend(place.values(use) or _unseen_values(place, use))

    for read in (name for node in region.nodes for name in dataflow.reads(node) if name.id in needed):
        if region.contains(read) and not any(syntax.encloses(operand, read) for operand in operands):
            use = read if read.id in rebound else _with_attributes(place, region, read)
            add(use, ast.unparse(use))
    for index, operand in enumerate(operands):
        add(operand, str(index))
    bound = dataflow.bound_before(place.file, region.nodes[0])
    for each in found.values():
        _check_storable(place, each)
        if not any(dataflow.is_unconditional(place.file, use, region.nodes[0]) for use in each.uses):
            _check_defined(place, each, bound)
    if operands:
        return sorted(found.values(), key=lambda each: not each.is_traced)
    return sorted(found.values(), key=lambda each: (not each.is_tensor, not each.is_traced))


def is_storable(value: Value) -> bool:
    """Whether fx can keep a value as the argument of a node, as far as is known."""
    if isinstance(value, Collection):
        return value.type not in ("set", "iterator") and all(is_storable(part) for part in leaves(value))
    if isinstance(value, Module):
        return value.holder is not None
    if isinstance(value, Library):
        return value.name.count(".") == 1 and value.name.startswith(("torch.float", "torch.int", "torch.bfloat"))
    if isinstance(value, Config):
        return value.hint is None or not (value.hint.cls or value.hint.name in ("Callable", "type", "set"))
    return isinstance(value, (Traced, Const, Tensor, Parameter, Unknown))


def _with_attributes(place: Place, region: Region, name: ast.Name) -> ast.expr:
    """`self.width` for `self`: fx stores an attribute where it cannot store the object."""
    use: ast.expr = name
    while isinstance(around := place.parent(use), ast.Attribute) and isinstance(around.ctx, ast.Load):
        values = [value for value in place.values(use) or _unseen_values(place, use) if not is_none(value)]
        is_object = bool(values) and all(isinstance(value, (Instance, Config)) for value in values)
        if any(isinstance(value, Traced) and value.kind is Kind.UNKNOWN for value in values):
            # A batch, or what another caller may pass as an ordinary object.
            is_object = _is_always_read(place, region, around)
        is_data = around.attr in TENSOR_ATTRIBUTES and not any(isinstance(v, Instance) for v in values)
        call = place.parent(around)
        is_method = isinstance(call, ast.Call) and call.func is around and not _is_self(place, use)
        if not is_object or is_data or (is_method and not any(isinstance(v, Module) for v in place.values(around))):
            break
        use = around
    return use


def _is_always_read(place: Place, region: Region, attribute: ast.Attribute) -> bool:
    first, written = region.nodes[0], ast.dump(attribute)
    named = (node for node in region.walk() if isinstance(node, ast.Attribute) and node.attr == attribute.attr)
    alike = (node for node in named if ast.dump(node) == written)
    return any(dataflow.is_unconditional(place.file, node, first) for node in alike)


def _is_self(place: Place, node: ast.expr) -> bool:
    methods = [each for each in place.ancestors(node) if isinstance(each, ast.FunctionDef)]
    is_method = isinstance(place.parent(methods[-1]), ast.ClassDef) if methods else False
    is_method = is_method and "staticmethod" not in decorator_names(methods[-1])
    return is_method and isinstance(node, ast.Name) and node.id == self_name(methods[-1])


def _unseen_values(place: Place, use: ast.expr) -> list[Value]:
    """The values of a variable or attribute in code that the trace did not run."""
    if isinstance(use, ast.Name):
        found = place.site.frame.locals.get(use.id)
    elif isinstance(use, ast.Attribute):
        owners = [owner for owner in _unseen_values(place, use.value) if isinstance(owner, Instance)]
        found = owners[0].attrs.get(use.attr) if owners else None
    else:
        found = None
    return [option for _, option in guarded(found)] if found else []


def _operands_left_outside(place: Place, region: Region) -> list[ast.expr]:
    """The parts that trace well and run first, such as calls of layers. They stay in the graph, as arguments."""
    first = region.nodes[0]
    if region.guards or syntax.statement_of(place.file, first) is not syntax.statement_of(place.file, place.node):
        return []

    def can_stay(node: ast.expr) -> bool:
        values = place.values(node)
        is_inside = syntax.encloses(node, place.node) or bool(place.demands(node))
        return not is_inside and bool(values) and all(isinstance(value, Traced) for value in values)

    if isinstance(first, ast.Assign) and not isinstance(first.value, ast.Name) and can_stay(first.value):
        return [first.value] if _calls_in(first.value) else []
    if isinstance(first, ast.Assign) and any(_calls_in(target) for target in first.targets):
        return []
    staying: list[ast.expr] = []
    for call in sorted(_calls_in(first), key=lambda c: (c.end_lineno, c.end_col_offset)):
        if can_stay(call) and dataflow.is_unconditional(place.file, call, first):
            staying = [each for each in staying if not syntax.encloses(call, each)] + [call]
        elif _builds_stateless_layer(place, call):
            continue
        elif not any(can_stay(outer) and syntax.encloses(outer, call) for outer in _calls_in(first)):
            break  # what comes after a call that moves must not overtake it
    while staying and not any(_calls_own_code(place, call) for call in _calls_in(staying[-1])):
        staying.pop()
    return [] if staying and _overtakes(first, staying) else staying


def _overtakes(root: ast.AST, staying: list[ast.expr]) -> bool:
    """Whether an operand, which may change a tensor in place, would run ahead of an operator that came first."""
    start = (staying[-1].lineno, staying[-1].col_offset)
    return any(
        (node.end_lineno or 0, node.end_col_offset or 0) <= start and not any(syntax.encloses(s, node) for s in staying)
        for node in dataflow.own_nodes(root)
        if isinstance(node, (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.Starred))
    )


def _builds_stateless_layer(place: Place, call: ast.Call) -> bool:
    """Such a call draws no random numbers, so it does not matter what runs before it."""
    built = place.values(call)
    return bool(built) and all(isinstance(v, Module) and tree.has_state(v) is False for v in built)


def _calls_in(node: ast.AST) -> list[ast.Call]:
    return [each for each in dataflow.own_nodes(node) if isinstance(each, ast.Call)]


def _calls_own_code(place: Place, call: ast.Call) -> bool:
    return not place.library_name(call.func) and bool(place.values(call.func))


def _names_for(use: ast.expr) -> list[str]:
    if not isinstance(use, ast.Attribute):
        return ["value", "other"]
    path = [part.strip("_") for part in ast.unparse(use).removeprefix("self.").split(".")]
    return ["_".join(path[-2:]), path[-1], snake_case(ast.unparse(use))]


def _check_storable(place: Place, each: Input) -> None:
    shown = each.argument.splitlines()[0]
    if _is_self(place, each.uses[0]) or not all(is_storable(value) for value in each.values):
        raise Declined(f"a wrapped helper would need `{shown}`, which fx cannot store in a graph")
    if any(tree.holds_lookup(module) for module in each.modules):
        raise Declined(f"a wrapped helper would hide the lookup in `{shown}` from the pipeline")
    is_known = bool(each.values) and not any(isinstance(value, (Config, Unknown)) for value in each.values)
    for use in () if is_known else each.uses:
        around = place.parent(use)
        is_called = isinstance(around, ast.Call) and around.func is use
        if is_called or (isinstance(around, ast.Attribute) and not _is_data_attribute(around.attr)):
            raise Declined(f"a wrapped helper would need `{shown}`, and fx may not be able to store it in a graph")


def _is_data_attribute(name: str) -> bool:
    return name in TENSOR_ATTRIBUTES or name in _DATA_METHODS or name in ("size", "dim", "to")


def _check_defined(place: Place, each: Input, bound: set[str]) -> None:
    """An argument is evaluated every time, also where the moved code did not always read it."""
    use = each.uses[0]
    while isinstance(use, ast.Attribute):
        owners = place.values(use.value) or _unseen_values(place, use.value)
        if not owners or not all(_has_attribute(place, owner, use.attr) for owner in owners):
            raise Declined(f"`{each.argument}` may not exist whenever a wrapped helper would be given it")
        use = use.value
    if isinstance(use, ast.Name) and use.id not in bound:
        raise Declined(f"`{use.id}` may be unset where a wrapped helper would be given it")


def _has_attribute(place: Place, owner: Value, name: str) -> bool:
    if not isinstance(owner, Instance):
        return False
    if name not in owner.attrs:
        is_inherited = isinstance(owner, Module) and any(base != "torch.nn.Module" for base in owner.lineage)
        is_set_somewhere = bool(owner.cls and any(f".{name} =" in cls.text for cls in owner.cls.mro))
        return name == "training" or (is_inherited and not is_set_somewhere)
    conditions, present = place.trace.conditions, NEVER
    for when, _ in guarded(owner.attrs[name]):
        present = conditions.either(present, when)
    built = owner.built if isinstance(owner, Module) else ALWAYS
    return not place.trace.can_happen(place.site.when, built, conditions.negate(present))
