"""Repairs that turn iteration into plain unpacking, the one way in which a Proxy gives up its items."""

import ast
from itertools import takewhile

from fxlint.budget import MAX_NAMED_PIECES
from fxlint.findings import Fix
from fxlint.knowledge.operations import Kind
from fxlint.program import dataflow
from fxlint.program.classes import last_name
from fxlint.program.definitions import Value
from fxlint.rewrite import torchscript
from fxlint.rewrite.changes import Code, Insert, Part, Restate, bare_tuple, tuple_of
from fxlint.rewrite.draft import first_free
from fxlint.rewrite.place import Place
from fxlint.rewrite.tracing import shapes
from fxlint.source import syntax
from fxlint.trace.record import Need
from fxlint.trace.values import Collection, Const, Op, Traced

_INDEXABLE = (Kind.TENSORS, Kind.TENSOR, Kind.SHAPE)
_CONSUMERS = frozenset(f"builtins.{name}" for name in ("len", "tuple", "list", "zip", "enumerate", "sum", "reversed"))


def unstarred_assignment(place: Place) -> Fix | None:
    """`b, n, _, h = *x.shape, k` becomes `(b, n, _), h = x.shape, k`, and `*_, h, w = x.shape` takes a slice."""
    statement = syntax.statement_of(place.file, place.node)
    if not isinstance(statement, ast.Assign) or len(statement.targets) > 1:
        return None
    target, value = statement.targets[0], statement.value
    if not isinstance(target, (ast.Tuple, ast.List)):
        return None
    given = value.elts if isinstance(value, ast.Tuple) else [ast.Starred(value)]
    stars = [index for index, part in enumerate(given) if isinstance(part, ast.Starred)]
    if len(stars) != 1 or len(target.elts) < len(given):
        return None
    index, star = stars[0], given[stars[0]]
    assert isinstance(star, ast.Starred)
    end = len(target.elts) - (len(given) - index - 1)
    before, middle, after = target.elts[:index], target.elts[index:end], target.elts[end:]
    is_concerned = place.node in (statement, target, value, star, star.value, *middle)
    if not is_concerned or any(isinstance(part, ast.Starred) for part in (*before, *after)):
        return None
    pairs = _pairs_for(place, middle, star.value) if _is_indexable(place, star.value) else None
    if pairs is None:
        return None
    pairs = [*zip(before, given, strict=False), *pairs, *zip(after, given[index + 1 :], strict=True)]
    targets, values = (bare_tuple(side) for side in zip(*pairs, strict=True))
    if len(pairs) == 1 and isinstance(targets, Code) and len(targets.parts) > 1:
        targets = bare_tuple(targets.parts)
    place.draft.add(Restate(place.file, [statement], Code("$0 = $1", targets, values)))
    return place.draft.fix("Unpack without a star")


def unpack_before_mapping(place: Place) -> Fix | None:
    """`q, k = map(f, x.chunk(2))` becomes `q, k = x.chunk(2)` and `q, k = map(f, (q, k))`."""
    statement = syntax.statement_of(place.file, place.node)
    if not isinstance(statement, ast.Assign) or len(statement.targets) > 1:
        return None
    target, pieces = statement.targets[0], _mapped_over(place, statement.value)
    if pieces is None or not isinstance(target, (ast.Tuple, ast.List)) or len(target.elts) < 2:
        return None
    names = [part.id for part in target.elts if isinstance(part, ast.Name)]
    is_concerned = syntax.encloses(place.node, pieces) and not isinstance(pieces, (ast.Tuple, ast.List))
    if not is_concerned or len(names) < len(target.elts) or not _is_indexable(place, pieces):
        return None
    elsewhere = {read.id for read in dataflow.reads(statement.value) if not syntax.encloses(pieces, read)}
    later = dataflow.reads_after(place.file, statement)
    deferred = {read.id for read in later if syntax.start(read) < syntax.start(statement)}
    # TorchScript fixes the type of a variable, and a handler could see what the targets hold on the way.
    is_seen = torchscript.may_compile(place) or dataflow.catcher_of(place.file, statement)
    if is_seen or len(set(names)) < len(names) or set(names) & (elsewhere | deferred):
        names = _piece_names(place, len(names))
    return _unpack_first(place, statement, pieces, names)


def unpack_known_count(place: Place, *, exact: bool) -> Fix | None:
    """Name the pieces of a `split` or `chunk`, and go on with a tuple of them. `chunk` may give fewer than asked."""
    demands = [d for d in place.demands(place.node) if d.need in (Need.ITERATION, Need.STAR)]
    node = demands[0].site.node if demands else None
    if isinstance(node, ast.Starred):
        node = node.value
    elif isinstance(node, ast.Call) and place.library_name(node.func).startswith("builtins."):
        node = next((argument for argument in node.args if place.is_always(argument, Kind.TENSORS)), None)
    if not isinstance(node, ast.expr) or not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
        return None
    counts = {_piece_count(value) for value in place.values(node)}
    if len(counts) != 1 or (found := counts.pop()) is None or not _count_is_literal(place, node):
        return None
    count, is_certain = found
    statement = syntax.statement_of(place.file, node)
    if not 2 <= count <= MAX_NAMED_PIECES or (exact and not is_certain) or isinstance(statement, ast.While):
        return None
    if not is_certain:
        place.draft.risks.append(
            f"`chunk` gives fewer than {count} pieces of some small sizes, and unpacking then fails"
        )
    return _unpack_first(place, statement, node, _piece_names(place, count))


def _unpack_first(place: Place, statement: ast.stmt, pieces: ast.expr, names: list[str]) -> Fix | None:
    file, inside = place.file, set(syntax.walk(pieces))
    before = takewhile(lambda node: node not in inside, dataflow.in_order_of_evaluation(statement))
    earlier = [node for node in before if isinstance(node, (ast.Call, ast.NamedExpr))]
    is_elif = isinstance(statement, ast.If) and getattr(place.parent(statement), "orelse", None) == [statement]
    if is_elif or not dataflow.is_unconditional(file, pieces, statement):
        return None
    if any(not (isinstance(call, ast.Call) and last_name(call) == "partial") for call in earlier):
        return None
    listed = ", ".join(names)
    place.draft.add(Insert(file, statement, Code(f"{listed} = $0", pieces)))
    around = place.parent(pieces)
    if isinstance(around, ast.Call) and place.library_name(around.func) == "builtins.list":
        place.replace(around, f"[{listed}]")
    else:
        place.replace(pieces, f"({listed})")
        jumps = any(isinstance(node, (ast.Break, ast.Continue)) for node in syntax.walk(statement))
        if jumps or not isinstance(around, (ast.For, ast.comprehension, ast.Starred)) or getattr(around, "ifs", None):
            torchscript.may_reject(place, "allows less with a tuple than with a list")
    return place.draft.fix("Unpack the pieces by name first")


def _pairs_for(place: Place, targets: list[ast.expr], sequence: ast.expr) -> list[tuple[Part, Part]] | None:
    """Targets, and the parts of a sequence that they take."""
    star = next((index for index, part in enumerate(targets) if isinstance(part, ast.Starred)), None)
    if star is None:
        return [(tuple_of(list(targets)), sequence)]
    rest, head, tail = targets[star], targets[:star], targets[star + 1 :]
    assert isinstance(rest, ast.Starred)
    if not isinstance(rest.value, ast.Name) or not shapes.is_shape(place, sequence):
        return None
    statement = syntax.statement_of(place.file, sequence)
    uses = [read for read in dataflow.reads_after(place.file, statement) if read.id == rest.value.id]
    if not all(_takes_any_sequence(place, use) for use in uses):
        return None
    pairs: list[tuple[Part, Part]] = []
    # A slice even for one target: an index would turn the ValueError for a missing dimension into an IndexError.
    if head:
        pairs.append((tuple_of(list(head)), Code(f"$0[:{len(head)}]", sequence)))
    if uses:
        pairs.append((rest.value.id, Code(f"$0[{len(head) or ''}:{-len(tail) or ''}]", sequence)))
    if tail:
        pairs.append((tuple_of(list(tail)), Code(f"$0[-{len(tail)}:]", sequence)))
    calls = [node for node in syntax.walk(sequence) if isinstance(node, ast.Call) and not shapes.shape_owner(node)]
    if not pairs or (len(pairs) > 1 and calls):
        return None
    if head and tail:
        place.draft.risks.append("a tensor with too few dimensions is no longer rejected here")
    return pairs


def _takes_any_sequence(place: Place, use: ast.Name) -> bool:
    """Whether a `torch.Size` serves where a starred target gave a list."""
    around = place.parent(use)
    if isinstance(around, ast.Subscript):
        return isinstance(around.ctx, ast.Load) and not isinstance(around.slice, ast.Slice)
    if isinstance(around, ast.Call):
        return place.library_name(around.func) in _CONSUMERS | {"math.prod"}
    return isinstance(around, (ast.Starred, ast.For, ast.comprehension))


def _is_indexable(place: Place, node: ast.expr) -> bool:
    """The graph takes the items of an unpacked Proxy by index, which is wrong for a dict or an iterator."""
    traced = [value for value in place.values(node) if isinstance(value, Traced)]
    return bool(traced) and all(
        value.kind in _INDEXABLE
        or (value.op in (Op.WRAPPED, Op.OPAQUE) and value.name.rpartition(".")[2] in ("rearrange", "unpack"))
        or (value.hint and value.hint.name in ("list", "tuple"))
        for value in traced
    )


def _mapped_over(place: Place, value: ast.expr) -> ast.expr | None:
    """The one sequence that a `map` or comprehension goes through, giving one result for each item."""
    if isinstance(value, ast.Call) and not value.keywords:
        name = place.library_name(value.func)
        if name in ("builtins.tuple", "builtins.list") and len(value.args) == 1:
            return _mapped_over(place, value.args[0])
        is_map = name == "builtins.map" and len(value.args) == 2 and not isinstance(value.args[1], ast.Starred)
        return value.args[1] if is_map else None
    if isinstance(value, (ast.GeneratorExp, ast.ListComp)) and len(value.generators) == 1:
        return None if value.generators[0].ifs else value.generators[0].iter
    return None


def _piece_names(place: Place, count: int) -> list[str]:
    statement = syntax.statement_of(place.file, place.node)
    function = [each for each in place.ancestors(statement) if isinstance(each, ast.FunctionDef)][-1]
    used = {node.id for node in syntax.walk(function) if isinstance(node, ast.Name)} | dataflow.scope_names(function)
    stem = first_free(["piece", "part"], lambda name: any(f"{name}{index}" in used for index in range(count)))
    place.draft.claim(place.scope, f"{function.lineno}.{stem}")
    return [f"{stem}{index}" for index in range(count)]


def _piece_count(value: Value) -> tuple[int, bool] | None:
    """How many pieces a call gives, and whether that holds for every size."""
    if not isinstance(value, Traced) or value.kind is not Kind.TENSORS or value.op not in (Op.METHOD, Op.FUNCTION):
        return None
    name = value.name.rpartition(".")[2]
    asked = value.args[1] if len(value.args) > 1 else value.kwargs.get("chunks")
    if name in ("chunk", "tensor_split") and isinstance(asked, Const) and isinstance(asked.value, int):
        return asked.value, name == "tensor_split"
    if name == "split" and isinstance(asked, Collection) and not any(entry.repeated for entry in asked.entries):
        return len(asked.entries), True
    return None


def _count_is_literal(place: Place, node: ast.expr) -> bool:
    """Whether the count is written in this function, and so is the same for every model that runs it."""
    calls = [value.site for value in place.values(node) if isinstance(value, Traced)]
    for site in calls:
        call = site.node
        if site.frame.function is not place.function or not isinstance(call, ast.Call):
            return False
        given = [
            *call.args[1 if place.library_name(call.func) else 0 :],
            *(k.value for k in call.keywords if k.arg != "dim"),
        ]
        is_listed = isinstance(given[0], (ast.List, ast.Tuple)) and not any(
            isinstance(e, ast.Starred) for e in given[0].elts
        )
        if not (is_listed or isinstance(given[0], ast.Constant)):
            return False
    stores = [name for name in syntax.names_in(place.function.node, ast.Store) if name.id == getattr(node, "id", None)]
    return len({site.node for site in calls}) == 1 and len(stores) <= 1
