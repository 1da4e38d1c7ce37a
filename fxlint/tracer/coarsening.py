"""Keeps down the number of options that a value has, which each flag could otherwise double.

An *option* is one of the values of an `Either`, with its condition. To *pool* options is to put one in their place that
stands for any of them, under the union of their conditions. Options are pooled only with others of their *likeness*,
so none is dropped, None stays None, and a Proxy stays a Proxy.

    y = None
    if self.a: y = x.relu()      # 2 options
    if self.b: y = x.tanh()      # 3 options
    if self.c: y = x.exp()       # 4 are too many: None, and one CHOICE node of the three tensors

A later `y.sum()` is then recorded once, and `y is None` is still known exactly. Past `MAX_SETTINGS` options, constants,
collections and torch's layers are pooled too. That forgets what a test could have told, so it is counted.
"""

from __future__ import annotations

from collections.abc import Iterable
from types import NoneType

from fxlint.budget import (
    MAX_NESTED_COLLECTIONS,
    MAX_OPTIONS,
    MAX_ROUTES,
    MAX_SETTINGS,
    MAX_WEIGHT_OF_DATA,
    MAX_WEIGHT_OF_UNION,
)
from fxlint.knowledge.operations import Kind
from fxlint.program.definitions import Value
from fxlint.trace.conditions import ALWAYS, Condition
from fxlint.trace.values import (
    Collection,
    Config,
    Const,
    Either,
    Entry,
    Module,
    Op,
    Tensor,
    Traced,
    Unknown,
    is_data,
    is_none,
    may_be_none,
    options,
)
from fxlint.tracer.paths import Paths

Options = list[tuple[Condition, Value]]


def pooled(m: Paths, found: Options) -> Options:
    """Some options with each value once, and with those of one likeness pooled if that leaves too many."""
    keys: list[object] = [(type(value.value), value.value) if type(value) is Const else value for _, value in found]
    count = len(set(keys))
    if count > MAX_OPTIONS:
        keeps_routes = m.precision.follows_routes and count <= MAX_ROUTES
        keys = [_likeness(value, count, keeps_routes) or key for key, (_, value) in zip(keys, found, strict=True)]
        count = len(set(keys))
    if count == len(found):
        return found
    whens = [when for when, _ in found]
    if len(found) > 2 and any(m.is_too_heavy(when, m.path) for when in whens):
        whens = m.shares(map(m.conditions.abstracted, whens))
    pools: dict[object, Options] = {}
    for key, when, (_, value) in zip(keys, whens, found, strict=False):
        pools.setdefault(key, []).append((when, value))
    unions = _unions(m, pools.values())
    return [(when, _one_for_all(m, pool)) for when, pool in zip(unions, pools.values(), strict=False)]


def _unions(m: Paths, pools: Iterable[Options]) -> list[Condition]:
    """The condition of each pool. A union of n light conditions can weigh 2**n, so it is abstracted as it grows."""
    conditions, unions, is_exact = m.conditions, [], True
    for pool in pools:
        union = pool[0][0]
        for when, _ in pool[1:]:
            union = conditions.either(union, when)
            if conditions.weight(union) > MAX_WEIGHT_OF_UNION + conditions.weight(m.path):
                union, is_exact = conditions.abstracted(union), False
        unions.append(union)
    return unions if is_exact else m.shares(map(conditions.abstracted, unions))


def stored_coarsely(m: Paths, value: Value) -> Value:
    """What a summary that ends on the current path keeps of a value that it has stored in its caller's object."""
    value = m.narrow(value) if m.certain(m.present(value)) else value
    return _lightened(m, value) if is_data(value) else value


def as_setting(value: Value) -> Config | None:
    """A setting that says as much as a value does, apart from its conditions."""
    cases = options(value)
    settings = [each for each in cases if isinstance(each, Config) and not (each.hint or each.volatile)]
    flags = [each for each in cases if isinstance(each, Const) and isinstance(each.value, (bool, NoneType))]
    if isinstance(value, Const) or len(settings) + len(flags) < len(cases):
        return None
    return Config(plain=all(each.plain for each in settings), nullable=any(map(may_be_none, cases)))


def _lightened(m: Paths, value: Value, depth: int = MAX_NESTED_COLLECTIONS) -> Value:
    conditions = m.conditions
    if isinstance(value, Collection) and depth:
        value.entries = [
            entry._replace(
                value=_lightened(m, entry.value, depth - 1),
                when=conditions.abstracted(entry.when)
                if conditions.weight(entry.when) > MAX_WEIGHT_OF_DATA
                else entry.when,
            )
            for entry in value.entries
        ]
    if not isinstance(value, Either):
        return value
    whens = [when for when, _ in value.options]
    if max(map(conditions.weight, whens)) > MAX_WEIGHT_OF_DATA:
        whens = m.shares(map(conditions.abstracted, whens))
    return Either(
        [(when, _lightened(m, each, depth)) for when, each in zip(whens, options(value), strict=False) if when]
    )


def _likeness(value: Value, count: int, keeps_routes: bool) -> object:
    """A key that is equal for the options that may be pooled, out of `count`. None for one that is like no other."""
    if isinstance(value, Traced):
        if (value.hint and value.kind is Kind.UNKNOWN) or (keeps_routes and not value.follows_lookup):
            return None
        return value.kind, value.certain, value.is_size, value.selection
    if isinstance(value, Config) and value.holder is None and value.hint is None and not value.derived:
        return Config if count > MAX_SETTINGS else (Config, value.plain)
    if isinstance(value, Tensor) and not value.holder:
        return Tensor
    if count <= MAX_SETTINGS or is_none(value):
        return None
    if isinstance(value, (Const, Config)):
        return Config
    if isinstance(value, Module) and (value.library or "").startswith("torch.") and not value.members.entries:
        return None if value.is_symbolic else (value.library, value.holder and value.holder[0])
    if isinstance(value, Collection) and value.view_of is None:
        return value.type, value.missing
    return Unknown if isinstance(value, Unknown) else None


def _one_for_all(m: Paths, pool: Options) -> Value:
    """The value that stands for a pool."""
    values = list(dict.fromkeys(value for _, value in pool))
    last = values[-1]
    if len(values) == 1 or all(
        isinstance(v, Const) and isinstance(last, Const) and v.value == last.value for v in values
    ):
        return last
    if isinstance(last, Traced):
        choice = Traced(Op.CHOICE, last.name, values, {}, last.site)
        choice.kind, choice.certain = last.kind, last.certain
        choice.is_size, choice.selection = last.is_size, last.selection
        choice.follows_lookup = all(isinstance(value, Traced) and value.follows_lookup for value in values)
        return choice
    if any(isinstance(value, (Const, Collection, Module)) for value in values):
        m.approximate(f"the limit of {MAX_SETTINGS} options of one value")
    if isinstance(last, Collection):
        return _merged(m, [value for value in values if isinstance(value, Collection)])
    if isinstance(last, (Const, Config)):
        settings = [value for value in values if isinstance(value, Config)]
        return Config(
            plain=all(setting.plain for setting in settings),
            nullable=any(setting.nullable for setting in settings) or any(map(is_none, values)),
            volatile=next((setting.volatile for setting in settings if setting.volatile), None),
        )
    return last


def _merged(m: Paths, collections: list[Collection]) -> Collection:
    """One collection for several: entry by entry if they have one known length, or else with one entry for all."""
    last, lengths = collections[-1], {len(collection.entries) for collection in collections}
    entries = [entry for collection in collections for entry in collection.entries]
    merged = Collection(last.type, [], last.site)
    merged.missing, merged.changed = last.missing, any(collection.changed for collection in collections)
    if len(lengths) == 1 and last.type != "dict" and all(e.when == ALWAYS and not e.repeated for e in entries):
        merged.entries = [
            Entry(m.typical(column)) for column in zip(*(each.entries for each in collections), strict=True)
        ]
    elif entries:
        merged.entries, merged.is_pooled = [m.collapsed(entries)], True
    return merged
