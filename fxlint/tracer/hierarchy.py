"""Looks into modules while tracing, which may run their constructors or ask a summary's caller.

A *lookup* is one of TorchRec's embedding modules. A module's *holder* is the parent and name that it is first found
under. A *symbolic* object is one of a summary's caller, which is given each attribute only when that is read.
"""

from __future__ import annotations

from collections.abc import Iterator

from fxlint.knowledge import libraries
from fxlint.program.definitions import Library, Value
from fxlint.program.references import is_lookup_class
from fxlint.trace import tree
from fxlint.trace.values import Collection, Config, Const, Instance, Module, Tensor, leaves
from fxlint.tracer.machine import Machine

_ENTERED_LIBRARY_CLASSES = (
    libraries.EINOPS_LAYERS | libraries.TORCHREC_MODULES - libraries.LOOKUPS | {libraries.SEQUENTIAL}
)


def stored(m: Machine, instance: Instance, name: str) -> Value | None:
    """What has been assigned to an attribute of an object."""
    if instance.is_symbolic and m.caller:
        m.caller.fetch_attribute(instance, name)
    elif isinstance(instance, Module):
        m.ready(instance)
    return instance.attrs.get(name)


def members(m: Machine, module: Module) -> Collection:
    if module.is_symbolic and m.caller:
        m.caller.fetch_members(module)
    return m.ready(module).members


def with_children(m: Machine, module: Module) -> Module:
    if module.is_symbolic and m.caller:
        m.caller.fetch_children(module)
    return m.ready(module)


def child_table(m: Machine, module: Module) -> Collection:
    return tree.child_table(m.conditions, with_children(m, module))


def descendants(m: Machine, root: Module) -> Iterator[Module]:
    return tree.descendants(root, lambda module: with_children(m, module))


def note_extended(m: Machine, changed: Module) -> None:
    """A module now differs from what its constructor left, and so do its holders, up to the one that is being built."""
    seen: set[Module] = set()  # A module may hold its own ancestor.
    module: Module | None = changed
    while module and module is not m.building and module not in seen:
        seen.add(module)
        module.is_changed = True
        module = module.holder[0] if module.holder else None


def holds_lookup(m: Machine, module: Module) -> bool:
    if module.holds_lookup is None and module.is_symbolic and m.caller:
        module.holds_lookup = m.caller.holds_lookup(module)
    if module.holds_lookup is None:
        module.holds_lookup = False  # a module may hold its own ancestor
        module.holds_lookup = module.is_lookup or (
            _may_hold_lookup(m, module) and any(holds_lookup(m, child) for _, child in tree.children(m.ready(module)))
        )
    return module.holds_lookup


def is_given_only_data(module: Module) -> bool:
    given = (leaf for argument in (module.arguments.all if module.arguments else ()) for leaf in leaves(argument))
    return all(isinstance(value, (Const, Config, Library, Tensor)) and not is_lookup_class(value) for value in given)


def is_entered(m: Machine, module: Module) -> bool:
    """Whether the tracer goes into a module that is called."""
    if module.is_lookup or (module.cls is None and module.library not in _ENTERED_LIBRARY_CLASSES):
        return False
    if m.probing:
        return module.cls is not None or module.library == libraries.SEQUENTIAL
    if module.is_symbolic and m.caller:
        return m.caller.is_entered(module)
    return not m.tracer.is_leaf(m, module)


def name_tree(m: Machine, root: Module, *, whole: bool) -> None:
    """Give each module the name that `named_modules` would: the first at which it is found.

    A module that was given no other cannot share one, so its constructor can wait.
    """
    named = {root}
    root.holder = None

    def below(module: Module) -> None:
        if whole or not is_given_only_data(module):
            m.ready(module)
        for name, child in tree.children(module):
            if child not in named:
                named.add(child)
                child.holder = (module, name)
                if not child.is_lookup:
                    below(child)

    below(m.ready(root))


def _may_hold_lookup(m: Machine, module: Module) -> bool:
    """Spares running a constructor that neither names a lookup nor is given anything that could be one."""
    if not module.is_pending or module.cls is None or not is_given_only_data(module):
        return True
    return m.symbols.references.may_hold_lookup(module.cls)
