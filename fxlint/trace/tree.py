"""The tree of modules: children, lookups and parameters.

The tracer puts off each constructor until something looks inside, and passes `ready` to run those that a walk meets.
In a finished trace, a module whose constructor never ran is one of which little is known.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from fxlint.knowledge import libraries, torch_layers
from fxlint.program.definitions import Value
from fxlint.trace.conditions import ALWAYS, Conditions
from fxlint.trace.values import (
    Collection,
    Config,
    Const,
    Either,
    Entry,
    Module,
    Parameter,
    Tensor,
    Unknown,
    guarded,
    options,
    text_of,
)

ANY_NAME = "*"
Ready = Callable[[Module], object]


def child_table(conditions: Conditions, module: Module) -> Collection:
    """The children by name, as in `_modules`."""
    entries = list(module.members.entries)
    for name, value in module.attrs.items():
        for when, option in guarded(value):
            if isinstance(option, Module):
                entries.append(Entry(option, Const(name), ALWAYS if conditions.implies(module.built, when) else when))
    return Collection("dict", entries)


def children(module: Module) -> list[tuple[str, Module]]:
    members = [(text_of(entry.key) or ANY_NAME, entry.value) for entry in module.members.entries]
    found = []
    for name, value in (*members, *module.attrs.items()):
        if type(value) is Module:
            found.append((name, value))
        elif type(value) is Either:
            found += [(name, option) for _, option in value.options if type(option) is Module]
    return found


def descendants(root: Module, ready: Ready | None = None) -> Iterator[Module]:
    """The root and all below it, depth first and each once. The inside of a lookup is its own affair."""
    seen, pending = set(), [root]
    while pending:
        module = pending.pop()
        if module not in seen:
            seen.add(module)
            if ready:
                ready(module)
            yield module
            if not module.is_lookup:
                pending += reversed([child for _, child in children(module)])


def holds_lookup(module: Module) -> bool:
    if module.holds_lookup is None:
        return any(each.is_lookup or each.holds_lookup for each in descendants(module))
    return module.holds_lookup


def has_parameters(root: Module, ready: Ready | None = None) -> bool | None:
    """None where some part of the module could not be read."""
    unsure = False
    for module in descendants(root, ready):
        if module.is_lookup or _library_part_has_parameters(module):
            return True
        if any(isinstance(option, Parameter) for value in module.attrs.values() for option in options(value)):
            return True
        unsure = unsure or is_partly_unknown(module)
    return None if unsure else False


def has_state(root: Module) -> bool | None:
    """Whether a module has entries in a `state_dict`."""
    held = (option for module in descendants(root) for value in module.attrs.values() for option in options(value))
    return any(isinstance(value, Tensor) and value.is_buffer for value in held) or has_parameters(root)


def is_marked_traceable(module: Module) -> bool:
    flag = module.attrs.get(libraries.TRACEABLE_FLAG)
    if flag is None and module.cls and (definer := module.cls.definer(libraries.TRACEABLE_FLAG)):
        statement = definer.bindings[libraries.TRACEABLE_FLAG][-1].statement
        return getattr(getattr(statement, "value", None), "value", None) is True
    return flag is not None and any(isinstance(option, Const) and option.value for option in options(flag))


def is_built(value: Value) -> bool:
    """Whether a call was seen to make a module. One that only an annotation tells of may be of any class."""
    given = value.arguments if isinstance(value, Module) else None
    return given is not None and (not given.open or bool(given.all))


def is_partly_unknown(module: Module) -> bool:
    if module.is_opaque or module.is_pending or module.is_symbolic or (module.cls and not module.cls.is_fully_known):
        return True
    return any(may_be_module(option) for entry in module.members.entries for option in options(entry.value))


def may_be_module(value: Value) -> bool:
    return isinstance(value, Unknown) or (isinstance(value, Config) and not value.plain and not _is_data(value))


def _is_data(value: Config) -> bool:
    return value.hint is not None and (value.hint.is_container or bool(value.hint.cls and not value.hint.cls.is_module))


def _library_part_has_parameters(module: Module) -> bool:
    keywords = module.arguments.keywords if module.arguments and module.cls is None else {}
    if any(isinstance(value := keywords.get(name), Const) and not value.value for name in torch_layers.AFFINE_OPTIONS):
        return False
    return any(libraries.is_module_class(name) and libraries.has_parameters(name) for name in module.lineage)
