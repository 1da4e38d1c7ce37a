"""Makes a loop take the pieces of a traced sequence by their index, so that its layers stay in the graph."""

import ast

from fxlint.findings import Fix
from fxlint.knowledge.operations import Kind
from fxlint.program import dataflow
from fxlint.program.classes import last_name
from fxlint.rewrite import torchscript
from fxlint.rewrite.changes import Code, Insert, Moved, Part, bare_tuple, joined, tuple_of
from fxlint.rewrite.draft import first_free
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.trace import flow

Loop = ast.For | ast.comprehension


def index_the_pieces(place: Place) -> Fix | None:
    """`for f, piece in zip(fs, x.chunk(n))` becomes `for index, f in enumerate(fs)`, with `pieces[index]`."""
    loop = next((each for each in place.ancestors(place.node) if isinstance(each, (ast.For, ast.comprehension))), None)
    if loop is None or not (syntax.encloses(loop.iter, place.node) or place.node is loop):
        return None
    counter, pairs = _targets_and_sources(place, loop)
    traced = [
        (target, source) for target, source in pairs if place.demands(source) and flow.traced_in(place.values(source))
    ]
    others = [each for each in pairs if each not in traced]
    if len(traced) != 1 or not isinstance(piece := traced[0][0], ast.Name):
        return None
    pieces, body = traced[0][1], loop if isinstance(loop, ast.For) else place.parent(loop)
    count = None if others else _count_of(place, pieces)
    if not (
        body and place.is_always(pieces, Kind.TENSORS) and (others or count) and _is_only_read(place, loop, body, piece)
    ):
        return None
    used = set(syntax.names_by_id(place.function.node)) | dataflow.scope_names(place.function.node)
    index = counter.id if counter else first_free(["index", "position"], used.__contains__)
    name = (
        pieces.id
        if isinstance(pieces, ast.Name)
        else first_free([f"{piece.id}s"[: None if len(piece.id) > 1 else 0], "pieces"], used.__contains__)
    )
    if not (isinstance(pieces, ast.Name) or _named_beforehand(place, loop, pieces, name)) or name in dataflow.bound_in(
        [body]
    ):
        return None
    _restate_header(place, loop, index, others, count)
    for read in (
        each
        for each in syntax.names_by_id(body)[piece.id]
        if each is not piece and not syntax.encloses(loop.iter, each)
    ):
        place.replace(read, f"{name}[{index}]")
    place.draft.claim(place.scope, f"{place.function.node.lineno}.{name}")
    torchscript.may_reject(place, "may not unroll the loop as it did")
    place.draft.risks.append(
        "with fewer pieces than passes, as `chunk` gives for some small sizes, the loop now raises"
    )
    return place.draft.fix("Take the pieces by their index")


def _targets_and_sources(place: Place, loop: Loop) -> tuple[ast.Name | None, list[tuple[ast.expr, ast.expr]]]:
    """The variable that `enumerate` gives, and what each of the others goes through."""
    target, source, counter = loop.target, loop.iter, None
    for builtin in ("enumerate", "zip"):
        if isinstance(source, ast.Call) and place.library_name(source.func) == f"builtins.{builtin}":
            parts = getattr(target, "elts", [])
            if builtin == "zip":
                is_plain = len(parts) == len(source.args) and not source.keywords
                return counter, list(zip(parts, source.args, strict=True)) if is_plain else []
            if len(parts) != 2 or len(source.args) != 1 or source.keywords or not isinstance(parts[0], ast.Name):
                return None, []
            counter, target, source = parts[0], parts[1], source.args[0]
    return counter, [(target, source)]


def _count_of(place: Place, pieces: ast.expr) -> ast.expr | None:
    """The `n` of `chunk(n)`, where that is a number or a setting."""
    if isinstance(pieces, ast.Name):
        stores = syntax.stores_to(place.function.node, pieces.id)
        pieces = (syntax.assigned_to(place.file, stores[0]) if len(stores) == 1 else None) or pieces
    if not (isinstance(pieces, ast.Call) and last_name(pieces) == "chunk"):
        return None
    given = [
        *pieces.args[bool(place.library_name(pieces.func)) :],
        *(k.value for k in pieces.keywords if k.arg == "chunks"),
    ]
    rebound = dataflow.bound_in(getattr(place.function.node, "body", []))
    is_fixed = given and not any(each.id in rebound for each in dataflow.reads(given[0]))
    return given[0] if is_fixed and not flow.traced_in(place.values(given[0])) else None


def _is_only_read(place: Place, loop: Loop, body: ast.AST, piece: ast.Name) -> bool:
    is_rebound = any(each is not piece for each in syntax.stores_to(body, piece.id))
    later = dataflow.reads_after(place.file, loop) if isinstance(loop, ast.For) else []
    is_deferred = any(isinstance(each, (ast.Lambda, ast.FunctionDef)) for each in syntax.walk(body))
    return not (is_rebound or is_deferred or any(each.id == piece.id for each in later))


def _named_beforehand(place: Place, loop: Loop, pieces: ast.expr, name: str) -> bool:
    statement = syntax.statement_of(place.file, loop)
    order = dataflow.in_order_of_evaluation(statement)
    first = min(order.index(each) for each in dataflow.own_nodes(pieces))
    if any(isinstance(each, ast.Call) for each in order[:first]) or syntax.is_elif(place.file, statement):
        return False
    if dataflow.is_unconditional(place.file, pieces, statement):
        place.draft.add(Insert(place.file, statement, Code(f"{name} = $0", pieces)))
        return True
    return False


def _restate_header(
    place: Place, loop: Loop, index: str, others: list[tuple[ast.expr, ast.expr]], count: ast.expr | None
) -> None:
    if count:
        place.replace(loop.target, index)
        place.replace(loop.iter, Code(f"{place.builtin('range')}($0)", Moved(place.file, [count])))
        return
    targets: list[Part] = [target for target, _ in others]
    sources: list[Part] = [source for _, source in others]
    source = sources[0] if len(others) == 1 else Code("zip($0)", sources)
    place.replace(loop.target, joined(", ", [index, bare_tuple(targets) if len(others) == 1 else tuple_of(targets)]))
    place.replace(loop.iter, Code(f"{place.builtin('enumerate')}($0)", source))
