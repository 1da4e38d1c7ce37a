"""Completes the discovered targets, as far as a guess can, so that they could be declared."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from fxlint.index.search import scopes_where
from fxlint.index.units import Unit
from fxlint.options import Table, Target
from fxlint.program.classes import Class
from fxlint.source.scope import Scope
from fxlint.targets.models import Models
from fxlint.targets.records import reference
from fxlint.targets.survey import Wrapper


def proposals(models: Models, asker: Scope) -> list[Target]:
    """The targets in the asker's folder and below, the resolved ones first."""
    inside = (each for each in models.discovery.targets(asker) if asker.file.path.parent in each.file.parents)
    found = [_completed(models, asker, each) for each in inside]
    return sorted((_with_leaves_of(found, each) for each in found), key=lambda each: bool(each.unresolved))


def _completed(models: Models, asker: Scope, target: Target) -> Target:
    arguments, assumed = dict(target.arguments), ""
    for wrapper in models.guesses.wrappers(asker):
        is_open = wrapper.name == target.root_name and arguments.get(wrapper.parameter) is ...
        if is_open and (base := _base_of_what_fits(models, asker, wrapper)):
            arguments[wrapper.parameter] = reference(base)
            assumed = f"`{base.name}` is assumed for `{wrapper.parameter}`, as the base of the classes that fit"
    unresolved = "" if assumed and ... not in arguments.values() else target.unresolved
    target = replace(target, arguments=Table(arguments.items()), assumed=assumed, unresolved=unresolved)
    return replace(target, with_subclasses=bool(unresolved and target.root and not arguments))


def _with_leaves_of(others: list[Target], target: Target) -> Target:
    """A root that is handed to a tracer in one place is likely to be what the others get, with their leaves."""
    if not target.assumed:
        return target
    leaves = [name for each in others if not each.root and each.tracer == target.tracer for name in each.leaf_names]
    return replace(target, leaf_names=tuple(dict.fromkeys([*target.leaf_names, *leaves])))


def _base_of_what_fits(models: Models, asker: Scope, wrapper: Wrapper) -> Class | None:
    """The class with the wrapper's methods from which most others that have them derive."""
    project, heirs = models.project, Counter[Class]()
    home, first = project.module_in(wrapper.file) or asker, wrapper.methods[0]

    def has_the_method(unit: Unit) -> bool:
        return unit.function == first or first in unit.uses.defines

    for scope in scopes_where(project, home, [first], has_the_method, with_tests=False):
        for cls in models.symbols.module_classes(scope):
            heirs.update(base for base in cls.mro if all(map(base.method, wrapper.methods)))
    return max(heirs, key=heirs.__getitem__, default=None)
