"""Iterating, unpacking and subscripting.

A collection is a list of *entries*, each present under a condition. A *repeated* entry stands for an unknown number of
its like, and entries are *exact* where all are present and none is repeated. A loop makes one pass for each entry.

    parts = [x]                     # x
    if self.flag:
        parts.append(y)             # x, and y when the flag is set
    for layer in self.layers:       # of unknown length: one pass
        parts.append(layer(x))      # x, y when the flag is set, and layer(x) repeated
    parts[0], parts[-1]             # x, and any one of the three
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

from fxlint.budget import MAX_UNKNOWN_KEYS, MAX_UNROLLED, MAX_UNROLLED_SETTINGS
from fxlint.knowledge import libraries
from fxlint.knowledge.operations import Kind
from fxlint.program.definitions import Value
from fxlint.trace import tree
from fxlint.trace.conditions import ALWAYS, NEVER, Condition
from fxlint.trace.record import ChildLoop, Loop, ModuleUse, Mutation, Need
from fxlint.trace.values import (
    NONE,
    Arguments,
    Collection,
    Config,
    Const,
    Either,
    Entry,
    Instance,
    Module,
    Op,
    Parameter,
    Tensor,
    Traced,
    Unknown,
    is_data,
    is_none,
    options,
    text_of,
)
from fxlint.tracer import environ, graph, hierarchy, operators, placeholders, rejections
from fxlint.tracer.machine import Machine, Node


def tuple_of(*values: Value) -> Collection:
    return Collection("tuple", [Entry(value) for value in values])


def elements(m: Machine, value: Value, node: Node, parent: ast.AST, need: Need = Need.ITERATION) -> list[Entry]:
    """What a loop over a value would visit."""
    value = m.narrow(value)
    if not isinstance(value, Either):
        entries = _elements(m, value, node, parent, need)
        m.conditions.budget.spend(len(entries))
        return [entry for entry in entries if m.possible(entry.when)]
    found, entry_path = [], m.path
    for when, option in value.options:
        m.path = m.conditions.both(entry_path, when)
        found += [e._replace(when=m.conditions.both(when, e.when)) for e in elements(m, option, node, parent, need)]
    m.path = entry_path
    return found


def is_exact(m: Machine, entries: Sequence[Entry]) -> bool:
    return all(not entry.repeated and m.certain(entry.when) for entry in entries)


def loop(
    m: Machine,
    entries: Sequence[Entry],
    node: ast.For | ast.While | ast.comprehension,
    body: Callable[[Value], None],
) -> Condition:
    """Run a body for each entry. Returns the condition under which it was broken out of."""
    limit = MAX_UNROLLED if m.precision.follows_routes or not _are_alike(entries) else MAX_UNROLLED_SETTINGS
    if len(entries) > limit:
        m.approximate(f"the limit of {limit} passes of a loop", is_loss=False)
        entries = [m.collapsed(entries)]
    outer, broken = m.loops, NEVER
    for entry in entries:
        before, when = m.path, entry.when
        if m.is_too_heavy(m.conditions.without(before, when), before) and m.possible(when):
            when = m.conditions.abstracted(when)
        skipped = m.conditions.without(before, when)
        m.path = m.conditions.both(before, when)
        if m.path:
            m.step()
            m.loops = (*outer, Loop(node, m.frame, m.path, entry.repeated))
            m.jumps.append([NEVER, NEVER])
            body(entry.value)
            broke, continued = m.jumps.pop()
            broken = m.conditions.either(broken, broke)
            m.path = m.conditions.either(m.path, continued)
        m.path = m.conditions.either(m.path, skipped)
    m.loops = outer
    return broken


def _are_alike(entries: Sequence[Entry]) -> bool:
    """Whether one pass would show all that a pass for each entry does."""
    return all(isinstance(entry.value, (Const, Config)) and not text_of(entry.value) for entry in entries)


def new_entry(m: Machine, collection: Collection, value: Value, key: Value | None, node: Node) -> Entry:
    """An entry that is added now, on the current path and inside the current loops."""
    born, loops = (collection.site.when, collection.site.loops) if collection.site else (ALWAYS, ())
    repeated = collection.is_pooled or any(loop.repeated for loop in m.loops[len(loops) :])
    return Entry(value, key, ALWAYS if m.path == born else m.path, repeated, m.site(node))


def unpack(m: Machine, value: Value, targets: Sequence[ast.expr], node: ast.expr) -> list[Value]:
    """The values for `a, b = value`. A Proxy allows that, unless a target has a star."""
    value = m.narrow(value)
    star = next((i for i, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if isinstance(value, Either):
        parts: list[list[tuple[Condition, Value]]] = [[] for _ in targets]

        def split(option: Value) -> Value:
            for part, item in zip(parts, unpack(m, option, targets, node), strict=True):
                part.append((m.path, item))
            return NONE

        m.each(value, split)
        return [m.join(part) for part in parts]
    if star is None and isinstance(value, (Traced, Config)):
        return [subscript(m, value, Const(index), node) for index in range(len(targets))]
    entries = elements(m, value, node, node, Need.STAR)
    if is_exact(m, entries) and (len(entries) == len(targets) if star is None else len(entries) >= len(targets) - 1):
        if star is None:
            return [entry.value for entry in entries]
        end = len(entries) - (len(targets) - star - 1)
        rest = Collection("list", entries[star:end], m.site(node))
        return [*(entry.value for entry in entries[:star]), rest, *(entry.value for entry in entries[end:])]
    element = m.typical(entries)
    return [Collection("list", [Entry(element, repeated=True)]) if i == star else element for i in range(len(targets))]


def subscript(m: Machine, value: Value, index: Value, node: Node) -> Value:
    def item(base: Value) -> Value:
        if isinstance(base, Traced):
            return graph.traced_item(m, base, index, node)
        if isinstance(base, (Tensor, Parameter)):
            rejections.check_tensor_index(m, index, node)
            return graph.record(m, Op.ITEM, "getitem", Arguments([base, index], {}), node)
        if isinstance(base, Instance):
            if base.cls and base.cls.method("__getitem__"):
                return m.call(m.attribute(base, "__getitem__", node), Arguments([index], {}), node)
            if isinstance(base, Module) and base.lineage & libraries.CONTAINERS:
                return _member(m, base, index, node)
            if "typing.NamedTuple" in base.lineage:
                base = tuple_of(*base.attrs.values())
        if isinstance(base, Collection) and base.missing:
            return set_default(m, base, index, Collection(base.missing, [], m.site(node)), node)
        if isinstance(base, Collection):
            return lookup(m, base, index, node)
        if isinstance(base, Config):
            return placeholders.item_of(m, base, index, node)
        if environ.is_environ(base):  # Code that gets past this runs with the variable set.
            return environ.variable(m, index, Config(plain=True))
        if (text := text_of(base)) and isinstance(index, Const) and index.value in (0, -1):
            return Const(text[-1 if index.value else 0])
        return base if isinstance(base, Unknown) else Config(plain=isinstance(base, Const))

    return m.each(value, item)


def lookup(m: Machine, collection: Collection, index: Value, node: Node, default: Value | None = None) -> Value:
    entries = [entry for entry in collection.entries if m.possible(entry.when)]
    if collection.type == "dict":
        if default is None and not any(isinstance(e.key, Traced) for e in entries):
            m.demand(Need.INDEX, index, node, node)
        return _by_key(m, entries, index, default)
    bounds = [entry.value for entry in index.entries] if isinstance(index, Collection) else [index]
    for bound in bounds:
        m.demand(Need.INDEX, bound, node, node)
    constants = [b.value for b in bounds if isinstance(b, Const) and isinstance(b.value, int | None)]
    if isinstance(index, Collection):
        if is_exact(m, entries) and len(constants) == 3 and constants[2] != 0:
            return Collection(collection.type, entries[slice(*constants)], m.site(node))
        return Collection(collection.type, [Entry(m.typical(entries), repeated=True)], m.site(node))
    if constants and isinstance(position := constants[0], int) and -len(entries) <= position < len(entries):
        passed = entries[: position + 1] if position >= 0 else entries[position:]
        if is_exact(m, passed) or (len(passed) == 1 and m.certain(passed[0].when)):
            return entries[position].value
    if m.wrapper and m.frame.function is m.wrapper and not constants:
        return Unknown("a decorator picks it by the signature of the function")
    if is_exact(m, entries) and isinstance(index, (Config, Either)):
        return _by_key(m, [entry._replace(key=Const(i)) for i, entry in enumerate(entries)], index, None)
    return m.typical(entries)


def store(m: Machine, target: Value, index: Value, value: Value, node: Node) -> None:
    """`target[index] = value`."""

    def put(base: Value) -> Value:
        if not isinstance(base, Collection):
            graph.note_may_be_owned([value])
        if isinstance(base, Traced):
            m.demand(Need.ITEM_ASSIGNMENT, base, node, node)
            if m.tracing and not m.has(Need.ITEM_ASSIGNMENT):
                graph.add_node(m, Op.METHOD, "setitem", Arguments([base, index, value], {}), node, Kind.OTHER)
        elif isinstance(base, Tensor):
            rejections.check_tensor_index(m, index, node, value)
        elif isinstance(base, Config):
            m.settings_changed.add(base)
        if isinstance(base, (Traced, Tensor, Config)):
            m.events.add(Mutation(m.site(node), base, text_of(index)))
        elif isinstance(base, Module):
            hierarchy.note_extended(m, base)
            placeholders.adopt(base, text_of(index) or tree.ANY_NAME, value)
            set_entry(m, hierarchy.members(m, base), index, value, node)
        elif isinstance(base, Collection):
            set_entry(m, base, index, value, node)
        elif environ.is_environ(base):
            m.set_variable(index, value)
        return NONE

    m.each(target, put)


def set_entry(m: Machine, collection: Collection, key: Value, value: Value, node: Node) -> None:
    note_change(m, collection, node)
    added, entries = new_entry(m, collection, value, key, node), collection.entries
    if collection.type == "dict":
        slot = _slot_of(m, entries, key)
        added = added._replace(repeated=added.repeated and (collection.is_pooled or not isinstance(key, Const)))
    elif isinstance(key, Const) and isinstance(key.value, int) and is_exact(m, entries):
        added = added._replace(key=None)
        slot = key.value if -len(entries) <= key.value < len(entries) else None
    else:
        collection.entries = [m.collapsed([*entries, added._replace(key=None)])]
        return
    if slot is not None:
        merged = value if added.when == ALWAYS and not collection.is_pooled else _either(m, entries[slot].value, value)
        entries[slot] = added._replace(value=merged, when=m.conditions.either(entries[slot].when, added.when))
        return
    entries.append(added)
    if not isinstance(key, Const):
        collapse_unknown_keys(m, collection)


def _either(m: Machine, old: Value, new: Value) -> Value:
    return old if old is new else m.overwritten(old, new, ALWAYS)


def _slot_of(m: Machine, entries: list[Entry], key: Value) -> int | None:
    if isinstance(key, Const):
        found = (i for i, e in enumerate(entries) if isinstance(e.key, Const) and e.key.value == key.value)
    elif isinstance(key, (Config, Either)):
        found = (i for i, e in enumerate(entries) if e.key is key)
    else:
        found = (i for i, e in enumerate(entries) if e.key and operators.equal(m, e.key, key) == ALWAYS)
    return next(found, None)


def collapse_unknown_keys(m: Machine, collection: Collection) -> None:
    """Each write under an unknown key could be the one that a read finds, so keeping all would multiply conditions."""
    unknown = [entry for entry in collection.entries if not isinstance(entry.key, Const)]
    if len(unknown) > (1 if all(is_data(entry.value) for entry in unknown) else MAX_UNKNOWN_KEYS):
        if len(unknown) > MAX_UNKNOWN_KEYS:
            m.approximate(f"the limit of {MAX_UNKNOWN_KEYS} entries under unknown keys")
        known = [entry for entry in collection.entries if isinstance(entry.key, Const)]
        collection.entries = [*known, m.collapsed(unknown)]


def set_default(m: Machine, collection: Collection, key: Value, default: Value, node: Node) -> Value:
    if isinstance(default, Collection) and not default.entries and not isinstance(key, (Const, Traced)):
        for entry in collection.entries:
            inner = entry.value
            if isinstance(inner, Collection) and inner.type == default.type and not isinstance(entry.key, Const):
                if entry.key is not key:
                    inner.is_pooled, inner.entries = True, [e._replace(repeated=True) for e in inner.entries]
                    key = m.typical([Entry(entry.key or key), Entry(key)])
                when, is_one = m.some(entry.when, new_entry(m, collection, inner, key, node).when), entry.key is key
                wider = entry._replace(key=key, when=when, repeated=entry.repeated or not is_one)
                collection.entries = [wider if each is entry else each for each in collection.entries]
                note_change(m, collection, node)
                return inner
    kept = lookup(m, collection, key, node, default)
    set_entry(m, collection, key, kept, node)
    return kept


def note_change(m: Machine, collection: Collection, node: Node) -> None:
    if m.caller and collection in m.caller.numbers:
        m.caller.give_up()
    collection.changed = True
    if m.tracing:
        m.events.add(Mutation(m.site(node), collection))


def view(m: Machine, module: Module, entries: list[Entry], node: Node, is_mapping: bool = False) -> Collection:
    """The children of a module, in a collection that remembers whose they are."""
    collection = Collection("dict" if is_mapping else "iterator", entries, m.site(node))
    collection.view_of = module
    return collection


def _by_key(m: Machine, entries: list[Entry], key: Value, default: Value | None) -> Value:
    if m.is_registry(entries, key) and not any(isinstance(e.value, (Traced, Module, Either)) for e in entries):
        return Config(plain=all(isinstance(entry.value, Const) for entry in entries), nullable=default is not None)
    results, rest = [], ALWAYS
    for entry in reversed(entries):
        matches = operators.equal(m, entry.key or NONE, key)
        if entry.repeated and matches != ALWAYS and not (isinstance(entry.key, Const) and isinstance(key, Const)):
            matches = m.fact((entry.value, key.value if isinstance(key, Const) else key), "in")
        when = m.conditions.both(rest, m.conditions.both(matches, entry.when))
        if m.possible(when):
            results.append((when, entry.value))
            rest = m.conditions.without(rest, when)
            if m.is_too_heavy(rest, m.path) and m.possible(rest) and not isinstance(key, Const):
                return m.typical([*entries, *([Entry(default)] if default else [])])
    if default is None and results:
        results[-1] = (m.conditions.either(results[-1][0], rest), results[-1][1])  # a missing key would raise
    else:
        results.append((rest, default or Unknown("its key was not found")))
    return m.narrow(m.join(results))


def _member(m: Machine, container: Module, index: Value, node: Node) -> Value:
    m.events.add(ModuleUse(m.site(node), container, "__getitem__"))
    table = hierarchy.child_table(m, container)
    if libraries.MODULE_DICT not in container.lineage:
        table.type = "list"
    found = lookup(m, table, index, node)
    if not isinstance(found, Collection):
        return found
    sliced = Module(None, next(iter(container.lineage & libraries.CONTAINERS)), m.site(node))
    sliced.members.entries = found.entries
    return sliced


def _elements(m: Machine, value: Value, node: Node, parent: ast.AST, need: Need) -> list[Entry]:
    if isinstance(value, Instance):
        if value.cls and value.cls.method("__iter__"):
            iterator = m.call(m.attribute(value, "__iter__", node), Arguments([], {}), node)
            if not any(isinstance(option, Instance) for option in options(iterator)):
                return elements(m, iterator, node, parent)
            return [Entry(m.call(m.attribute(iterator, "__next__", node), Arguments([], {}), node), repeated=True)]
        if isinstance(value, Module) and value.lineage & libraries.CONTAINERS:
            m.events.add(ModuleUse(m.site(node), value, "__iter__"))
            value = view(
                m, value, hierarchy.child_table(m, value).entries, node, libraries.MODULE_DICT in value.lineage
            )
        elif "typing.NamedTuple" in value.lineage:
            value = tuple_of(*value.attrs.values())
    if isinstance(value, Collection):
        if value.view_of and value.site and m.tracing:
            m.events.add(ChildLoop(value.site, value.view_of))
        keyed = value.type == "dict"
        return [e._replace(value=e.key or NONE, key=None) for e in value.entries] if keyed else list(value.entries)
    if isinstance(value, Traced):
        m.demand(need, value, node, parent)
        return [Entry(_traced_element(m, value, node), repeated=True)]
    if isinstance(value, Config):
        return [Entry(placeholders.element_of(m, value, node), repeated=True)]
    if isinstance(value, Const) and not isinstance(value.value, str):
        return []
    return [Entry(value if isinstance(value, (Unknown, Tensor)) else Config(), repeated=True)]


def _traced_element(m: Machine, value: Traced, node: Node) -> Value:
    source = value.args[0] if value.op is Op.METHOD and value.name in ("items", "keys", "values") else None
    if isinstance(source, Traced) and (value.name != "values" or not value.certain):
        key = Config(plain=True)
        item = graph.traced_item(m, source, key, node)
        return {"items": tuple_of(key, item), "keys": key}.get(value.name, item)
    if value.hint and value.hint.name == "dict":
        return Config(plain=True)
    return graph.traced_item(m, value, Config(plain=True), node)


def compare_elements(m: Machine, source: Value, entries: list[Entry], key: Value | None, node: Node) -> None:
    """Compare elements, or what a `key` gives for them. A source that has stopped the trace is not blamed again."""
    if not m.tracing or (type(source) is Traced and m.given_tracer.stops_at(m, Need.ITERATION, source, node, node)):
        return
    values = [m.call(key, Arguments([e.value], {}), node) if key and not is_none(key) else e.value for e in entries]
    if len(entries) > 1 or any(entry.repeated for entry in entries):
        for value in values:
            m.demand(Need.TRUTH, value, node, node)


def written(node: Node, index: int) -> Node:
    """The expression of an argument."""
    return node.args[index] if isinstance(node, ast.Call) and index < len(node.args) else node


def argument_elements(m: Machine, arguments: Arguments, node: Node, index: int = 0) -> list[Entry]:
    return elements(m, arguments.positional[index], written(node, index), node)
