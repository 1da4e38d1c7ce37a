"""The methods of lists, dicts and strings."""

from __future__ import annotations

from fxlint.knowledge import libraries
from fxlint.program.definitions import Value
from fxlint.trace.values import NONE, Arguments, Collection, Config, Const, Either, Entry, Module, Traced, text_of
from fxlint.tracer import hierarchy, placeholders, sequences
from fxlint.tracer.machine import Machine, Node

_PURE_TEXT_METHODS = {"lower": 0, "upper": 0, "strip": 0, "startswith": 1, "endswith": 1, "removeprefix": 1}


def dict_view(entries: list[Entry], shape: str) -> list[Entry]:
    """The entries of `keys()`, `values()` or `items()`."""

    def shaped(entry: Entry) -> Value:
        key = entry.key or NONE
        return key if shape == "keys" else entry.value if shape == "values" else sequences.tuple_of(key, entry.value)

    return [entry._replace(value=shaped(entry), key=None) for entry in entries]


def pairs(m: Machine, value: Value, node: Node) -> list[Entry]:
    """The entries that `dict(value)` would have."""
    value = m.narrow(value)
    if isinstance(value, Either):
        return [
            entry._replace(when=m.conditions.both(when, entry.when))
            for when, option in value.options
            for entry in pairs(m, option, node)
        ]
    if isinstance(value, Module) and value.lineage & libraries.CONTAINERS:
        return hierarchy.child_table(m, value).entries
    if isinstance(value, Collection) and value.type == "dict":
        return [entry for entry in value.entries if m.possible(entry.when)]
    if isinstance(value, Config):
        key = placeholders.element_of(m, value, node)
        return [Entry(placeholders.item_of(m, value, key, node), key, repeated=True)]
    found = []
    for entry in sequences.elements(m, value, node, node):
        if isinstance(value, Traced):
            found.append(entry._replace(key=Config(plain=True)))
        else:
            key, item = (sequences.subscript(m, entry.value, Const(index), node) for index in (0, 1))
            found.append(entry._replace(value=item, key=key))
    return found


def extend(m: Machine, collection: Collection, entries: list[Entry], node: Node) -> None:
    sequences.note_change(m, collection, node)
    for entry in m.bounded(entries):
        added = sequences.new_entry(m, collection, entry.value, None, node)
        when, repeated = m.conditions.both(added.when, entry.when), added.repeated or entry.repeated
        added = added._replace(when=when, repeated=repeated, site=entry.site or added.site)
        last = collection.entries[-1] if collection.entries else None
        if repeated and last and last.repeated and isinstance(last.value, Config) and isinstance(added.value, Config):
            collection.entries[-1] = m.collapsed([last, added])
        else:
            collection.entries.append(added)


def update(m: Machine, collection: Collection, entries: list[Entry], node: Node) -> None:
    for entry in entries:
        if sequences.is_exact(m, [entry]):
            sequences.set_entry(m, collection, entry.key or NONE, entry.value, entry.site.node if entry.site else node)
        else:
            collection.entries.append(entry._replace(when=m.conditions.both(m.path, entry.when)))
    sequences.collapse_unknown_keys(m, collection)


def collection_method(m: Machine, collection: Collection, name: str, arguments: Arguments, node: Node) -> Value:
    first, second = [*arguments.positional, None, None][:2]
    if name in ("items", "keys", "values"):
        result = Collection("iterator", dict_view(collection.entries, name), m.site(node))
        result.view_of = collection.view_of
        return result
    if name == "copy":
        return Collection(collection.type, list(collection.entries), m.site(node))
    if name == "get" and first:
        return sequences.lookup(m, collection, first, node, second or NONE)
    if name == "pop":
        return _pop(m, collection, first, second, node)
    if name == "setdefault" and first:
        return sequences.set_default(m, collection, first, second or NONE, node)
    if name in ("append", "add", "insert") and first:
        written = getattr(node, "args", None) or [node]
        extend(m, collection, [Entry(arguments.positional[-1], site=m.site(written[-1]))], node)
        if name == "insert":
            _move_last(m, collection, first)
    elif name == "extend" and first:
        extend(m, collection, sequences.elements(m, first, node, node), node)
    elif name == "update":
        named = [Entry(value, Const(key)) for key, value in arguments.keywords.items()]
        update(m, collection, [*(pairs(m, first, node) if first else []), *named], node)
    elif name in ("reverse", "sort", "remove", "clear"):
        if name == "sort":
            entries = sequences.elements(m, collection, node, node)
            sequences.compare_elements(m, collection, entries, arguments.keywords.get("key"), node)
        sequences.note_change(m, collection, node)
        _forget_order(m, collection)
    else:
        return Config(plain=True)
    return NONE


def config_method(m: Machine, config: Config, name: str, arguments: Arguments, node: Node) -> Value | None:
    """A method of a setting that is evidently a dict."""
    if name in ("items", "keys", "values") and not arguments.all:
        return Collection("iterator", dict_view(pairs(m, config, node), name), m.site(node))
    return None


def text_method(text: str, name: str, arguments: Arguments) -> Value:
    texts = [text_of(argument) for argument in arguments.positional]
    if _PURE_TEXT_METHODS.get(name) == len(texts) and None not in texts:
        return Const(getattr(text, name)(*texts))
    return Config(plain=True)


def _pop(m: Machine, collection: Collection, key: Value | None, default: Value | None, node: Node) -> Value:
    found = sequences.lookup(m, collection, key or Const(-1), node, default)
    sequences.note_change(m, collection, node)
    position = -1 if key is None else key.value if isinstance(key, Const) else None
    unconditional = collection.site is not None and collection.site.when == m.path
    if collection.type == "dict":
        gone = m.conditions.negate(m.path)
        collection.entries = [
            e._replace(when=m.conditions.both(e.when, gone)) if text_of(e.key) == (position or object()) else e
            for e in collection.entries
        ]
    elif unconditional and position in (0, -1) and collection.entries and sequences.is_exact(m, collection.entries):
        collection.entries.pop(-1 if position else 0)
    else:
        _forget_order(m, collection)
    return found


def _move_last(m: Machine, collection: Collection, position: Value) -> None:
    if isinstance(position, Const) and isinstance(position.value, int):
        collection.entries.insert(position.value, collection.entries.pop())
    else:
        _forget_order(m, collection)


def _forget_order(m: Machine, collection: Collection) -> None:
    """Forget the order and number of the entries."""
    if collection.entries and collection.type != "dict":
        collection.entries = [Entry(m.typical(collection.entries), repeated=True)]
