"""Whether an update to a module's state matters to a later call, and so is missed by a graph."""

import ast

from fxlint.knowledge import operations
from fxlint.program.classes import last_name
from fxlint.program.definitions import Value
from fxlint.queries import fidelity
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.record import Mutation, Rejection, Site, Trace
from fxlint.trace.values import Collection, Module, Op, Traced, leaves


def is_lost(trace: Trace, event: Mutation) -> bool:
    target, node = event.target, event.site.node
    if isinstance(target, Module) and isinstance(node, ast.Attribute):
        is_refused = any(each.site.node is node for each in trace.all(Rejection))
        outlives = not (is_refused or (target.site and target.site.in_graph))
        return (
            outlives
            and not _fills_cache(trace, event.site, target, node)
            and is_read_back(trace, event.site, target, node)
        )
    if isinstance(target, Traced):
        return target.op is Op.PARAMETER and event.part == "data"
    if isinstance(target, Collection) and isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        held = node.func.value
        if isinstance(held, ast.Attribute) and target.site and not target.site.in_graph:
            owner = next((v for v in event.site.frame.values(held.value) if isinstance(v, Module)), None)
            grows = node.func.attr in ("append", "extend", "insert")
            return grows and owner is not None and _is_used(trace, owner, held.attr)
    return False


def is_only_counted(trace: Trace, event: Mutation) -> bool:
    """Whether nothing but the update itself reads an attribute."""
    node = event.site.node
    if not (isinstance(event.target, Module) and isinstance(node, ast.Attribute)):
        return False
    return all(read.node is node for read in _reads(trace, event.target, node.attr))


def subject_of(write: Site) -> str:
    node = write.node
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        node = node.func.value
    return write.frame.scope.file.code(node.target if isinstance(node, ast.AugAssign) else node)


def written_by(write: Site) -> list[Value]:
    """What an assignment stores, or a call adds."""
    statement = syntax.statement_of(write.frame.scope.file, write.node)
    parts = write.node.args if isinstance(write.node, ast.Call) else filter(None, [getattr(statement, "value", None)])
    return [value for part in parts for value in write.frame.values(part)]


def _reads(trace: Trace, module: Module, name: str) -> list[Site]:
    attributes = fidelity.naming(trace, ast.Attribute, name)
    return [site for node, site in attributes if module in site.frame.values(node.value)]


def _is_used(trace: Trace, module: Module, name: str) -> bool:
    """Whether a list is read for more than a call of one of its own methods, and is never emptied."""
    around = [syntax.parent(read.frame.scope.file, read.node) for read in _reads(trace, module, name)]
    methods = [node.attr for node in around if isinstance(node, ast.Attribute)]
    return len(methods) < len(around) and "clear" not in methods


def _fills_cache(trace: Trace, site: Site, module: Module, target: ast.Attribute) -> bool:
    """Whether a write only converts the old value, or sets up something once that no input's elements go into."""
    file = site.frame.scope.file
    statement = syntax.statement_of(file, target)
    if not isinstance(statement, (ast.Assign, ast.AnnAssign)) or statement.value is None:
        return False
    reads = _reads(trace, module, target.attr)
    if any(read.frame is site.frame and syntax.encloses(statement, read.node) for read in reads):
        steps = [node for node in syntax.walk(statement) if isinstance(node, (ast.Call, ast.BinOp, ast.UnaryOp))]
        return bool(steps) and all(last_name(step) in operations.CONVERSIONS for step in steps)
    written = {event.part for event in trace.all(Mutation) if event.target is module and event.part}
    guards = [guard for name in written for guard in _guards(trace, module, name)]
    around = [guard for guard in guards if fidelity.inside(site, guard.frame, [guard.node])]
    stores_data = not trace.derived(fidelity.from_data).isdisjoint(flow.traced_in(site.frame.values(statement.value)))
    is_tested = bool(around or _guards(trace, module, target.attr))
    return is_tested and not stores_data and not any(_handles_data(trace, guard) for guard in around)


def ends_first_call(trace: Trace, site: Site, module: Module, name: str) -> bool:
    """Whether a buffer is set behind a test of itself, in a branch that the graph would then take on every call."""
    guards = _guards(trace, module, name)
    return any(fidelity.inside(site, guard.frame, [guard.node]) and _handles_data(trace, guard) for guard in guards)


def _guards(trace: Trace, module: Module, name: str) -> list[Site]:
    """The `if` statements that test an attribute, by reading it or by asking for its name."""
    asked = fidelity.naming(trace, ast.Constant, name)
    tests = [*_reads(trace, module, name), *(site for _, site in asked)]
    statements = (test.at(syntax.statement_of(test.frame.scope.file, test.node)) for test in tests)
    return [site for site in statements if isinstance(site.node, ast.If)]


def _handles_data(trace: Trace, guard: Site) -> bool:
    assert isinstance(guard.node, ast.If)
    return any(fidelity.inside(node.site, guard.frame, guard.node.body) for node in trace.derived(fidelity.from_data))


def is_read_back(trace: Trace, site: Site, module: Module, target: ast.Attribute) -> bool:
    """Whether a call reads what the call before it wrote."""
    statement = syntax.statement_of(site.frame.scope.file, target)
    if isinstance(statement, ast.AugAssign):
        return True
    assigned = statement.value if isinstance(statement, (ast.Assign, ast.AnnAssign)) else None
    written = site.frame.values(assigned) if assigned else []
    if isinstance(unpacked := syntax.parent(site.frame.scope.file, target), ast.Tuple):
        results = (each for each in written if isinstance(each, Collection) and len(each.entries) == len(unpacked.elts))
        written = [leaf for each in results for leaf in leaves(each.entries[unpacked.elts.index(target)].value)]
    stores = [e.site for e in trace.all(Mutation) if e.target is module and e.part == target.attr]
    for read in _reads(trace, module, target.attr):
        if not any(_precedes(store, read) for store in stores):
            seen = [leaf for value in read.frame.values(read.node) for leaf in leaves(value)]
            if any(value not in written for value in seen):
                return True
    return False


def _precedes(store: Site, read: Site) -> bool:
    """Compares the two in the innermost call that holds both."""
    places = {site.frame: site.node for site in read.chain()}
    shared = next((site for site in store.chain() if site.frame in places), None)
    if shared is None or not isinstance(shared.node, ast.expr):
        return False
    statement = syntax.statement_of(shared.frame.scope.file, shared.node)
    finished = statement if shared is store else shared.node
    return syntax.end(finished) <= syntax.start(places[shared.frame])
