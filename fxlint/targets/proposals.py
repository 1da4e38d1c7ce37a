"""Turns the places where a project hands models to tracers into targets that could be declared."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fxlint.coverage import Survey, Wrapper
from fxlint.program.classes import Class
from fxlint.source.scope import Scope
from fxlint.targets.discovery import Sighting, reference
from fxlint.targets.models import Models

UNKNOWN_CLASS = "package.module:Class"


class Proposal(NamedTuple):
    table: dict[str, object]
    """As it would stand under `[[targets]]`."""
    places: list[str]
    doubt: str
    """Why it is not resolved, as a clause."""
    guess: str = ""
    """What was assumed to resolve it."""


def proposals(models: Models, asker: Scope, survey: Survey) -> list[Proposal]:
    """For the calls in the asker's folder and below."""
    found: dict[str, Proposal] = {}
    for sighting in (
        each for each in models.discovery.all_sightings(asker) if asker.file.path.parent in each.file.parents
    ):
        new = _proposal(models, asker, survey, sighting)
        known = found.setdefault(repr((new.table, bool(new.doubt))), new)
        known.places.extend(place for place in list(new.places) if place not in known.places)
    return sorted(_joined(list(found.values())), key=lambda each: bool(each.doubt))


def _proposal(models: Models, asker: Scope, survey: Survey, sighting: Sighting) -> Proposal:
    table: dict[str, object] = {"root": sighting.root or UNKNOWN_CLASS}
    arguments, doubt, guess = dict(sighting.arguments), sighting.doubt, ""
    for wrapper in (each for each in survey.wrappers if (sighting.root or "").endswith(f":{each.name}")):
        base = arguments.get(wrapper.parameter, "") is None and _base_of_what_fits(models, asker, wrapper)
        if base:
            arguments[wrapper.parameter] = reference(base)
            guess = f"`{base.name}` is assumed for `{wrapper.parameter}`, as the base of the classes that fit"
    if guess and None not in arguments.values():
        doubt = ""
    elif doubt and sighting.root and not arguments:
        table["with-subclasses"] = True
    if arguments:
        table["arguments"] = {name: cls or UNKNOWN_CLASS for name, cls in arguments.items()}
    tracer, constants = sighting.tracer, sighting.concrete
    is_written_out = all(isinstance(each, (bool, int, float, str, type(None))) for each in constants.values())
    settings = {
        "tracer": tracer.name,
        "training": tracer.training,
        "leaf-names": list(sighting.leaf_names),
        "concrete-args": {k: "None" if v is None else v for k, v in constants.items()}
        if is_written_out
        else [*constants],
        "environment": dict(tracer.environment),
        "split-spec": dict(sighting.split_spec or ()),
        "apply-jit": "apply_jit" in sighting.extras or None,
    }
    table.update({key: value for key, value in settings.items() if value or value is False})
    return Proposal(table, [f"{sighting.entry} at {sighting.place}"], doubt, guess)


def _joined(found: list[Proposal]) -> Iterator[Proposal]:
    """A root that is handed to an fx tracer in one place is likely to be what the others get, with their leaves."""
    rootless = [each for each in found if each.table["root"] == UNKNOWN_CLASS and each.table["tracer"] == "fx"]
    leaves = [name for each in rootless for name in _leaf_names(each)]
    for each in found:
        if each.guess and each.table["tracer"] == "fx" and leaves:
            each.table["leaf-names"] = list(dict.fromkeys([*_leaf_names(each), *leaves]))
        yield each


def _leaf_names(proposal: Proposal) -> list[str]:
    names = proposal.table.get("leaf-names")
    return names if isinstance(names, list) else []


def _base_of_what_fits(models: Models, asker: Scope, wrapper: Wrapper) -> Class | None:
    """The class with the wrapper's methods from which most others that have them derive."""
    project, heirs = models.project, Counter[Class]()
    home = project.used_by(asker, Path(wrapper.file)) or asker
    for path in project.own_files_with(home, wrapper.methods[0]):
        scope = project.used_by(asker, path)
        for cls in models.symbols.module_classes(scope) if scope else ():
            heirs.update(base for base in cls.mro if all(map(base.method, wrapper.methods)))
    return max(heirs, key=heirs.__getitem__, default=None)
