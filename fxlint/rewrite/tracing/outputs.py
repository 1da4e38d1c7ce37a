"""Works out what a helper returns, and checks that one Proxy can stand for it."""

import ast
from dataclasses import dataclass

from fxlint.findings import Declined
from fxlint.knowledge import operations
from fxlint.program import dataflow
from fxlint.program.definitions import Value
from fxlint.rewrite.tracing.place import Place
from fxlint.rewrite.tracing.regions import Region
from fxlint.trace.record import Obstacle
from fxlint.trace.values import (
    NONE,
    Collection,
    Config,
    Const,
    Parameter,
    Tensor,
    Traced,
    Unknown,
    is_none,
    leaves,
    options,
)


@dataclass
class Output:
    """A variable that the code after a region reads. It `passes_through` if the region may leave it as it was."""

    name: str
    values: list[Value]
    passes_through: bool


def outputs_of(place: Place, region: Region) -> list[Output]:
    statements = region.statements
    if not statements:
        _check_result(place, place.values(region.nodes[0]), list(region.nodes), "the result")
        return []
    if region.returns:
        _check_returns(place, region)
        return []
    sure: set[str] = set()
    # In a loop, a read in the region itself follows the region only if it can see an earlier pass.
    exposed = dataflow.exposed_reads(statements, sure)
    later = dataflow.reads_after(place.file, statements[-1])
    # A tensor that is changed in place is handed back, so that the graph shows that its readers depend on the change.
    changed = [
        node.value.id
        for node in region.walk()
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store) and isinstance(node.value, ast.Name)
    ]
    own = dataflow.scope_names(place.function_of(statements[0]))
    outputs = []
    for name in dict.fromkeys([*dataflow.bound_in(statements), *changed]):
        uses = [read for read in later if read.id == name and (read in exposed or not region.contains(read))]
        if not uses or name not in own:
            continue
        if name not in sure and name not in dataflow.bound_before(place.file, statements[0]):
            raise Declined(f"`{name}` may be unset where a wrapped helper would return it")
        output = Output(name, _values_of(place, region, name, uses), name not in sure)
        declared = place.declaration(uses[0])
        if (
            output.passes_through
            and not region.guards
            and declared
            and declared.optional
            and not _is_used(place, region, name)
        ):
            output.values.append(NONE)
        _check_result(place, output.values, list(uses), f"`{name}`")
        outputs.append(output)
    return outputs


def _is_used(place: Place, region: Region, name: str) -> bool:
    """Whether a region always reads an attribute of a variable, which then cannot be None."""
    first = region.nodes[0]
    return any(
        isinstance(place.parent(read), ast.Attribute) and dataflow.is_unconditional(place.file, read, first)
        for read in dataflow.reads(first)
        if read.id == name
    )


def _values_of(place: Place, region: Region, name: str, later: list[ast.Name]) -> list[Value]:
    if not region.guards:
        return [value for read in later for value in place.values(read)] + _assigned(place, region, name)
    inside = [node for node in region.walk() if isinstance(node, ast.Name) and node.id == name]
    known = [value for read in inside for value in place.values(read)]
    return (known or [value for read in later for value in place.values(read)]) + _assigned(place, region, name)


def _assigned(place: Place, region: Region, name: str) -> list[Value]:
    assignments = [node for node in region.walk() if isinstance(node, ast.Assign)]
    whole = [a for a in assignments if any(isinstance(t, ast.Name) and t.id == name for t in a.targets)]
    return [value for assignment in whole for value in place.values(assignment.value)]


def _check_returns(place: Place, region: Region) -> None:
    if not dataflow.ends_flow(region.statements):
        raise Declined("the code returns on only some paths, which a wrapped helper cannot pass on")
    for statement in region.returns:
        values = place.values(statement.value) if statement.value else options(NONE)
        for value in values:
            if isinstance(value, Collection):
                place.draft.risks.append("while tracing, callers get one Proxy in place of a Python collection")
        _check_result(place, values, [], "the result")


def _check_result(place: Place, values: list[Value], uses: list[ast.AST], what: str) -> None:
    for value in values:
        if is_none(value):
            raise Declined(f"{what} can be None, and the Proxy from a wrapped helper never is")
        if isinstance(value, Const) and not isinstance(value.value, (int, float)):
            place.draft.risks.append(f"{what} becomes a Proxy while tracing, where it was a constant")
        is_data = all(isinstance(v, (Traced, Const, Config, Tensor, Parameter, Unknown)) for v in leaves(value))
        is_returned_object = place.obstacle is Obstacle.OUTPUT and all(
            isinstance(place.parent(u), ast.Return) for u in uses
        )
        if not (is_data or is_returned_object) or (isinstance(value, Collection) and value.type == "iterator"):
            raise Declined(f"{what} is not data, so the Proxy from a wrapped helper cannot stand for it")
        if isinstance(value, Collection) and not all(_takes_proxy(place, use) for use in uses):
            raise Declined(f"{what} is used as a Python collection, and a wrapped helper gives one Proxy")
    if any(_tests_identity(place, use, values) for use in uses):
        raise Declined(f"the type or identity of {what} is tested, and a wrapped helper gives a Proxy")


def _takes_proxy(place: Place, use: ast.AST) -> bool:
    """Whether a use of a list or tuple works with a Proxy in its place."""
    around = place.parent(use)
    if isinstance(around, ast.keyword):
        around = place.parent(around)
    if isinstance(around, ast.Assign) and isinstance(use, ast.expr):
        targets = around.targets
        return all(isinstance(t, ast.Tuple) and not any(isinstance(e, ast.Starred) for e in t.elts) for t in targets)
    if isinstance(around, ast.Call):
        is_sized = isinstance(around.func, ast.Attribute) and around.func.attr in operations.TAKING_SIZES
        return is_sized or place.library_name(around.func) in operations.JOINING
    if isinstance(around, ast.Subscript):
        return around.value is use and isinstance(around.ctx, ast.Load) and not isinstance(around.slice, ast.Slice)
    if isinstance(around, ast.Return):
        place.draft.risks.append("while tracing, callers get one Proxy in place of a Python collection")
    return isinstance(around, ast.Return)


def _tests_identity(place: Place, use: ast.AST, values: list[Value]) -> bool:
    """Whether a use asks something of a concrete value that a Proxy would answer wrongly, without an error."""
    around = place.parent(use)
    is_type_test = isinstance(around, ast.Call) and place.library_name(around.func) in (
        "builtins.isinstance",
        "builtins.type",
        "builtins.hasattr",
        "torch.is_tensor",
    )
    is_identity = isinstance(around, ast.Compare) and isinstance(around.ops[0], (ast.Is, ast.IsNot))
    if is_type_test:
        return not all(isinstance(value, Traced) for value in values)
    return is_identity and not all(isinstance(value, (Traced, Tensor)) for value in values)
