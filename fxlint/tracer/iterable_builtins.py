"""The builtins and itertools functions that build and walk collections."""

from __future__ import annotations

from fxlint.knowledge import objects
from fxlint.program.definitions import Library, Value
from fxlint.trace.values import NONE, Arguments, Collection, CollectionType, Config, Const, Entry, text_of
from fxlint.tracer import containers, graph, operators, sequences
from fxlint.tracer.handlers import Handler, Handlers
from fxlint.tracer.machine import Machine, Node
from fxlint.tracer.sequences import argument_elements, written

HANDLERS = Handlers()
_EMPTY_COLLECTIONS: dict[str, CollectionType] = {"builtins.list": "list", "builtins.dict": "dict"}


def _columns(m: Machine, arguments: Arguments, node: Node, first: int = 0) -> list[list[Entry]]:
    """The elements of each positional argument."""
    return [argument_elements(m, arguments, node, index) for index in range(first, len(arguments.positional))]


def _collect(kind: CollectionType) -> Handler:
    def collect(m: Machine, arguments: Arguments, node: Node) -> Value:
        return Collection(kind, argument_elements(m, arguments, node) if arguments.positional else [], m.site(node))

    return collect


HANDLERS.models("list", needs=0)(_collect("list"))
HANDLERS.models("tuple", needs=0)(_collect("tuple"))
HANDLERS.models("set", "frozenset", needs=0)(_collect("set"))
HANDLERS.models("iter")(_collect("iterator"))


@HANDLERS.models("dict", "collections.OrderedDict", needs=0)
def _dict(m: Machine, arguments: Arguments, node: Node) -> Value:
    entries = containers.pairs(m, arguments.positional[0], node) if arguments.positional else []
    sources = {keyword.arg: keyword.value for keyword in getattr(node, "keywords", ())}
    entries += [Entry(v, Const(key), site=m.site(sources.get(key, node))) for key, v in arguments.keywords.items()]
    if arguments.open:
        entries.append(Entry(Config(nullable=True), Config(plain=True), repeated=True))
    return Collection("dict", entries, m.site(node))


def _foreign(name: str, handler: Handler) -> Handler:
    def make(m: Machine, arguments: Arguments, node: Node) -> Value:
        if arguments.positional[1:] and name in objects.FOREIGN_MAPPINGS:  # The first of a ChainMap wins.
            chained = [entry for each in arguments.positional[::-1] for entry in containers.pairs(m, each, node)]
            arguments = Arguments([Collection("dict", chained)], {})
        made = handler(m, arguments, node)
        assert isinstance(made, Collection)
        made.library = name
        return made

    return make


for _name in objects.FOREIGN_MAPPINGS | objects.FOREIGN_SEQUENCES:
    HANDLERS.models(_name, needs=0)(_foreign(_name, _dict if _name in objects.FOREIGN_MAPPINGS else _collect("list")))


@HANDLERS.models("collections.defaultdict")
def _defaultdict(m: Machine, arguments: Arguments, node: Node) -> Value:
    factory = arguments.positional[0]
    if len(arguments.all) > 1 or not (isinstance(factory, Library) and factory.name in _EMPTY_COLLECTIONS):
        return graph.opaque_result(m, "defaultdict", arguments, node)
    made = Collection("dict", [], m.site(node))
    made.missing = _EMPTY_COLLECTIONS[factory.name]
    return made


@HANDLERS.models("reversed")
def _reversed(m: Machine, arguments: Arguments, node: Node) -> Value:
    return Collection("iterator", argument_elements(m, arguments, node)[::-1], m.site(node))


@HANDLERS.models("sorted")
def _sorted(m: Machine, arguments: Arguments, node: Node) -> Value:
    entries = argument_elements(m, arguments, node)
    sequences.compare_elements(m, arguments.positional[0], entries, arguments.keywords.get("key"), node)
    if not arguments.keywords and all(text_of(entry.value) for entry in entries):
        entries.sort(key=lambda entry: text_of(entry.value) or "")
    return Collection("list", entries, m.site(node))


@HANDLERS.models("filter", needs=2)
def _filter(m: Machine, arguments: Arguments, node: Node) -> Value:
    def kept(entry: Entry) -> Entry:
        test = arguments.positional[0]
        verdict = entry.value if test is NONE else m.call(test, Arguments([entry.value], {}), node)
        return entry._replace(when=m.conditions.both(entry.when, operators.truth(m, verdict, node, node)))

    return Collection("iterator", [kept(entry) for entry in argument_elements(m, arguments, node, 1)], m.site(node))


@HANDLERS.models("itertools.chain")
def _chain(m: Machine, arguments: Arguments, node: Node) -> Value:
    entries = [entry for column in _columns(m, arguments, node) for entry in column]
    return Collection("iterator", entries, m.site(node))


@HANDLERS.models("itertools.chain.from_iterable")
def _flatten(m: Machine, arguments: Arguments, node: Node) -> Value:
    entries = [
        inner._replace(when=m.conditions.both(outer.when, inner.when), repeated=outer.repeated or inner.repeated)
        for outer in argument_elements(m, arguments, node)
        for inner in sequences.elements(m, outer.value, written(node, 0), node)
    ]
    return Collection("iterator", m.bounded(entries), m.site(node))


@HANDLERS.models("itertools.product", "itertools.combinations", "itertools.permutations", "itertools.pairwise")
def _groups(m: Machine, arguments: Arguments, node: Node) -> Value:
    members = [entry for column in _columns(m, arguments, node) for entry in column]
    group = Collection("tuple", [Entry(m.typical(members), repeated=True)])
    return Collection("iterator", [Entry(group, repeated=True)], m.site(node))


def _zipped(m: Machine, columns: list[list[Entry]]) -> list[Entry]:
    exact = [len(column) for column in columns if sequences.is_exact(m, column)]
    rows = []
    for index in range(min(exact, default=1)):
        cells = [c[index].value if sequences.is_exact(m, c) else m.typical(c) for c in columns]
        rows.append(Entry(sequences.tuple_of(*cells), repeated=not exact))
    return rows


@HANDLERS.models("zip")
def _zip(m: Machine, arguments: Arguments, node: Node) -> Value:
    return Collection("iterator", _zipped(m, _columns(m, arguments, node)), m.site(node))


@HANDLERS.models("itertools.zip_longest")
def _zip_longest(m: Machine, arguments: Arguments, node: Node) -> Value:
    columns = _columns(m, arguments, node)
    filler = Entry(arguments.keywords.get("fillvalue", NONE))
    longest = max((len(each) for each in columns if sequences.is_exact(m, each)), default=0)
    for column in (each for each in columns if sequences.is_exact(m, each)):
        column += [filler] * (longest - len(column)) if longest else [filler._replace(repeated=True)]
    return Collection("iterator", _zipped(m, columns), m.site(node))


@HANDLERS.models("enumerate")
def _enumerate(m: Machine, arguments: Arguments, node: Node) -> Value:
    start = arguments.get(1, "start") or Const(0)
    number = start.value if isinstance(start, Const) and isinstance(start.value, int) else None
    numbered = []
    for entry in argument_elements(m, arguments, node):
        index = Config(plain=True) if number is None or entry.repeated else Const(number)
        numbered.append(entry._replace(value=sequences.tuple_of(index, entry.value)))
        number = number + 1 if number is not None and sequences.is_exact(m, [entry]) else None
    return Collection("iterator", numbered, m.site(node))


@HANDLERS.models("map", needs=2)
def _map(m: Machine, arguments: Arguments, node: Node) -> Value:
    columns = _columns(m, arguments, node, first=1)
    entries = []
    for row in _zipped(m, columns):
        cells = [cell.value for cell in sequences.elements(m, row.value, node, node)]
        entries.append(row._replace(value=m.call(arguments.positional[0], Arguments(cells, {}), node)))
    return Collection("iterator", entries, m.site(node))


@HANDLERS.models("functools.reduce", needs=2)
def _reduce(m: Machine, arguments: Arguments, node: Node) -> Value:
    values = [*arguments.positional[2:], *(entry.value for entry in argument_elements(m, arguments, node, 1))]
    total = values[0] if values else Config()
    for value in values[1:] or values:
        total = m.call(arguments.positional[0], Arguments([total, value], {}), node)
    return total


@HANDLERS.models("next")
def _next(m: Machine, arguments: Arguments, node: Node) -> Value:
    return sequences.lookup(m, Collection("list", argument_elements(m, arguments, node)), Const(0), node)
