"""The tree of modules: children, lookups, parameters, and which modules a tracer enters."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum

from fxlint.knowledge import libraries
from fxlint.program.definitions import Library, Value
from fxlint.program.references import is_lookup_class
from fxlint.trace.conditions import ALWAYS, NEVER
from fxlint.trace.values import (
    FALSE,
    TRUE,
    Collection,
    Config,
    Const,
    Entry,
    Module,
    Parameter,
    Tensor,
    Unknown,
    leaves,
    options,
    text_of,
)
from fxlint.tracer.machine import Machine

TRACEABLE_FLAG = "_is_pytorch_fx_traceable"
ANY_NAME = "*"
_ENTERED_LIBRARY_CLASSES = libraries.EINOPS_LAYERS | {libraries.SEQUENTIAL}
_AFFINE_OPTIONS = ("affine", "elementwise_affine")


class Role(Enum):
    """What a tracer does on a call of a module."""

    LOOKUP = "lookup"
    LEAF = "leaf"
    TRACED = "traced"


def ready(module: Module) -> Module:
    if module.construct:
        construct, module.construct = module.construct, None
        construct()
    return module


def child_table(m: Machine, module: Module) -> Collection:
    """The children by name, as in `_modules`."""
    entries = list(ready(module).members.entries)
    for name, value in module.attrs.items():
        for when, option in m.guarded(value):
            if isinstance(option, Module):
                always = m.conditions.implies(module.built, when)
                entries.append(Entry(option, Const(name), ALWAYS if always else when))
    return Collection("dict", entries)


def children(m: Machine, module: Module) -> Iterator[tuple[str, Module]]:
    for entry in child_table(m, module).entries:
        for option in options(entry.value):
            if isinstance(option, Module):
                yield text_of(entry.key) or ANY_NAME, option


def descendants(m: Machine, root: Module) -> Iterator[Module]:
    """The root and all below it, depth first and each once. The inside of a lookup is its own affair."""
    seen, pending = set(), [root]
    while pending:
        module = pending.pop()
        if module not in seen:
            seen.add(module)
            yield module
            if not module.is_lookup:
                pending += reversed([child for _, child in children(m, module)])


def holds_lookup(m: Machine, module: Module) -> bool:
    key = ("holds lookup", module)
    if key not in m.memo:
        m.memo[key] = FALSE  # a module may hold its own ancestor
        found = module.is_lookup or (
            _may_hold_lookup(m, module) and any(holds_lookup(m, child) for _, child in children(m, module))
        )
        m.memo[key] = TRUE if found else FALSE
    return m.memo[key] is TRUE


def _may_hold_lookup(m: Machine, module: Module) -> bool:
    """Spares running a constructor that neither names a lookup nor is given anything that could be one."""
    if module.construct is None or module.cls is None or module.arguments is None:
        return True
    given = (leaf for argument in module.arguments.all for leaf in leaves(argument))
    is_data = all(
        isinstance(value, Const | Config | Library | Tensor) and not is_lookup_class(value) for value in given
    )
    return not is_data or m.symbols.references.may_hold_lookup(module.cls)


def has_parameters(m: Machine, root: Module) -> bool | None:
    """None where some part of the module could not be read."""
    unsure = False
    for module in descendants(m, root):
        if module.is_lookup or _library_part_has_parameters(module):
            return True
        if any(isinstance(option, Parameter) for value in module.attrs.values() for option in options(value)):
            return True
        unsure = unsure or is_partly_unknown(module)
    return None if unsure else False


def has_state(m: Machine, root: Module) -> bool | None:
    """Whether a module has entries in a `state_dict`."""
    held = (option for module in descendants(m, root) for value in module.attrs.values() for option in options(value))
    return any(isinstance(value, Tensor) and value.is_buffer for value in held) or has_parameters(m, root)


def is_marked_traceable(m: Machine, module: Module) -> bool:
    flag = ready(module).attrs.get(TRACEABLE_FLAG)
    if flag is None and module.cls and (definer := module.cls.definer(TRACEABLE_FLAG)):
        return getattr(getattr(definer.bindings[TRACEABLE_FLAG][-1].statement, "value", None), "value", None) is True
    return flag is not None and m.where(flag, lambda v: ALWAYS if isinstance(v, Const) and v.value else NEVER) != NEVER


def is_declared_leaf(m: Machine, module: Module) -> bool:
    return m.symbols.is_declared_leaf(module.cls) if module.cls else m.symbols.is_named_leaf(module.library or "")


def role(m: Machine, module: Module) -> Role:
    if module.is_lookup:
        return Role.LOOKUP
    if module.is_opaque or (module.cls is None and module.library not in _ENTERED_LIBRARY_CLASSES):
        return Role.LEAF
    if m.probing:
        return Role.LEAF if module.library in libraries.EINOPS_LAYERS else Role.TRACED
    if m.tracer == "fx":
        return Role.LEAF if is_declared_leaf(m, module) else Role.TRACED
    if module.holder is None or holds_lookup(m, module) or is_marked_traceable(m, module):
        return Role.TRACED
    return Role.LEAF if holds_lookup(m, module.holder[0]) else Role.TRACED


def name_tree(m: Machine, root: Module) -> None:
    """Give each module the name that `named_modules` would: the first at which it is found."""
    named = {root}
    root.holder = None

    def below(module: Module) -> None:
        for name, child in children(m, module):
            if child not in named:
                named.add(child)
                child.holder = (module, name)
                if not child.is_lookup:
                    below(child)

    below(root)


def may_be_module(value: Value) -> bool:
    return isinstance(value, Unknown) or (isinstance(value, Config) and not value.plain and not _is_data(value))


def _is_data(value: Config) -> bool:
    return value.hint is not None and (value.hint.is_container or bool(value.hint.cls and not value.hint.cls.is_module))


def is_partly_unknown(module: Module) -> bool:
    members = (option for entry in module.members.entries for option in options(entry.value))
    return module.is_opaque or bool(module.cls and not module.cls.is_fully_known) or any(map(may_be_module, members))


def _library_part_has_parameters(module: Module) -> bool:
    keywords = module.arguments.keywords if module.arguments and module.cls is None else {}
    if any(isinstance(value := keywords.get(name), Const) and not value.value for name in _AFFINE_OPTIONS):
        return False
    return any(libraries.is_module_class(name) and libraries.has_parameters(name) for name in module.lineage)
