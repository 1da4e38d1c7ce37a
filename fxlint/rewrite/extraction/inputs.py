"""Turns what a region reads into parameters, and checks that each argument can be evaluated before the region."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from fxlint.findings import Declined
from fxlint.knowledge import libraries, torch_layers
from fxlint.program.classes import Class, decorator_names
from fxlint.program.definitions import Value
from fxlint.program.escapes.touches import WRITES, Act, Subject
from fxlint.rewrite import constructors, proofs
from fxlint.rewrite.changes import Code, Part, Replace
from fxlint.rewrite.draft import first_free
from fxlint.rewrite.extraction.region import Region
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.trace import tree
from fxlint.trace.conditions import ALWAYS, NEVER
from fxlint.trace.values import Instance, Module, Traced, guarded, leaves

_TAKEN = frozenset({"self", "training", "forward", "type"})


@dataclass
class Input:
    """A parameter, and the expressions of the region that it stands for. One that is only handed through has none."""

    name: str
    uses: list[ast.expr] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)
    at_construction: bool = False
    """Whether a postproc keeps it as an attribute, because fx cannot carry it through a graph."""
    as_list: bool = False
    """Whether a tuple that is only unpacked goes as a list, which the pipeline can rebuild."""

    @property
    def argument(self) -> Part:
        written = self.uses[0] if self.uses and not isinstance(self.uses[0], ast.Name) else self.name
        return Code("[*$0]", written) if self.as_list else written

    @property
    def shown(self) -> str:
        return syntax.quoted(self.uses[0]) if self.uses else f"`{self.name}`"

    @property
    def modules(self) -> list[Module]:
        return [leaf for value in self.values for leaf in leaves(value) if isinstance(leaf, Module)]

    @property
    def is_traced(self) -> bool:
        return any(isinstance(leaf, Traced) for value in self.values for leaf in leaves(value))


def gather(
    region: Region,
    widened: Callable[[ast.Name], ast.expr | None],
    names_for: Callable[[ast.expr], Sequence[str]],
    operands: Sequence[ast.expr] = (),
) -> list[Input]:
    """`widened` gives the expression around a read to pass in its place, if any. `operands` are passed too."""
    place, found = region.place, dict[object, Input]()
    reads = (read for read in region.free_reads if not any(syntax.encloses(each, read) for each in operands))
    uses = list(dict.fromkeys([*filter(None, map(widened, reads)), *operands]))
    region.check_movable(uses)
    taken = {*_TAKEN, *(node.id for node in region.walk() if type(node) is ast.Name)}
    taken.update(node.arg for node in region.walk() if isinstance(node, (ast.arg, ast.keyword)) and node.arg)
    for use in uses:
        key = _sameness(use)
        if key not in found:
            found[key] = Input(use.id if isinstance(use, ast.Name) else first_free(names_for(use), taken.__contains__))
            taken.add(found[key].name)
        found[key].uses.append(use)
        found[key].values.extend(values_of(place, use))
    named = {each.name for each in found.values()}
    for name in (name for name in region.handed_through if name not in named):
        found[name] = Input(name, [], [value for read in region.outputs[name] for value in place.values(read)])
    return list(found.values())


def _sameness(use: ast.expr) -> object:
    """Equal for uses that one parameter can stand for."""
    if isinstance(use, ast.Name):
        return use.id
    return use if any(isinstance(node, ast.Call) for node in syntax.walk(use)) else ast.unparse(use)


def renames(place: Place, inputs: Sequence[Input]) -> dict[ast.expr, Part]:
    found: dict[ast.expr, Part] = {}
    for each in inputs:
        for use in (use for use in each.uses if not isinstance(use, ast.Name)):
            found[use] = f"self.{each.name}" if each.at_construction else each.name
            place.draft.check_replaceable(Replace(place.file, use, found[use]))
    return found


def values_of(place: Place, use: ast.expr) -> list[Value]:
    """Also in code that the trace did not run, for a variable or an attribute."""
    if known := place.values(use):
        return known
    if isinstance(use, ast.Name):
        found = place.site.frame.locals.get(use.id)
    elif isinstance(use, ast.Attribute):
        owners = [owner for owner in values_of(place, use.value) if isinstance(owner, Instance)]
        found = owners[0].attrs.get(use.attr) if owners else None
    else:
        found = None
    return [option for _, option in guarded(found)] if found else []


def check_evaluable(region: Region, each: Input) -> None:
    """An argument is evaluated once and first, where the moved code may have read it later, often or never."""
    use = each.uses[0] if each.uses else None
    if isinstance(use, ast.Name) and use.id in region.bound_before:
        return
    place, is_certain = region.place, any(map(region.always_evaluates, each.uses))
    while isinstance(use, ast.Attribute):
        owners = values_of(place, use.value)
        for cls in dict.fromkeys(owner.cls for owner in owners if isinstance(owner, Instance) and owner.cls):
            if _is_busy_property(cls, use.attr) and not (is_certain and len(each.uses) == 1):
                place.draft.risks.append(f"the property `{use.attr}` would run at another time, and only once")
        if not is_certain and not (owners and all(_has_attribute(place, owner, use.attr) for owner in owners)):
            raise Declined(f"{each.shown} may not exist whenever the moved code would be given it")
        if not is_certain:
            for owner in owners:
                _note_changes_of(place, owner, use)
        use = use.value
    if isinstance(use, ast.Name) and not is_certain and use.id not in region.bound_before:
        raise Declined(f"`{use.id}` may be unset where the moved code would be given it")


def _note_changes_of(place: Place, owner: Value, use: ast.Attribute) -> None:
    """An attribute that is read on every call must be there from the first, on the object that `__init__` made."""
    draft, cls, doubts = place.draft, place.function.owner, []
    if cls and place.is_self(use.value):
        family = draft.symbols.family(cls)
        if constructors.runs_during_construction(place.function, [place.trace], family, family):
            doubts.append(f"`{place.function.name}` runs during construction")
    elif isinstance(use.value, ast.Attribute):
        holders = (each.cls for each in values_of(place, use.value.value) if isinstance(each, Instance) and each.cls)
        for holder in dict.fromkeys([cls] if cls and place.is_self(use.value.value) else holders):
            changes = draft.later_writes(holder, use.value.attr)
            if isinstance(owner, Module):
                usage = draft.objects(holder, Subject((use.value.attr,), 1, owner.cls or owner.library))
                changes += usage.of(*WRITES, name=use.attr, depth=1)
                _check_child_has(place, holder, use.value.attr, use.attr)
            doubts += [f"{each.place} may change `{use.value.attr}`" for each in changes]
    draft.risks += [f"{doubt}, and {syntax.quoted(use)} would now be read on every call" for doubt in doubts]


def _check_child_has(place: Place, holder: Class, child: str, name: str) -> None:
    """Whatever stands under a child's name must have an attribute. An annotation does not show what that is."""
    for value in proofs.settled_values(place.draft, place.trace.models, holder, child) or ():
        if not (tree.is_built(value) and isinstance(value, Module) and _is_given_to(value, name)):
            place.draft.risks.append(f"`{child}` may have no `{name}`, which would now be read on every call")


def _is_given_to(layer: Module, name: str) -> bool:
    is_own = layer.cls is not None and _is_given(layer.cls, name)
    return is_own or name == "training" or any(torch_layers.has_attribute(each, name) for each in layer.lineage)


def _is_busy_property(cls: Class, name: str) -> bool:
    """Whether reading an attribute runs code that does more than hand on other attributes."""
    getter = cls.method(name)
    if getter is None or not any("property" in each for each in decorator_names(getter.node)):
        return False
    busy = (ast.Call, ast.Raise, ast.Assert, ast.Subscript, ast.AugAssign, ast.Assign, ast.BinOp)
    nodes = syntax.walk(ast.Module(getattr(getter.node, "body", []), []))
    is_missing = (isinstance(n, ast.Attribute) and not constructors.is_always_set(cls, n.attr) for n in nodes)
    return any(isinstance(node, busy) for node in nodes) or any(is_missing)


def _has_attribute(place: Place, owner: Value, name: str) -> bool:
    if not isinstance(owner, Instance):
        return False
    cls, draft = owner.cls, place.draft
    if name == "training" or cls is None:
        return isinstance(owner, Module) or name in owner.attrs
    is_self = owner is place.site.frame.owner and place.function.owner is not None
    base = place.function.owner if is_self and place.function.owner else cls
    lacking = constructors.skipping_subclasses(draft, base)
    if not _is_given(base, name):
        if not (_is_given(cls, name) or _is_present_here(place, owner, cls, name)):
            return False
        heirs = (each for each in draft.symbols.subclasses(base, base.scope) if cls not in each.mro)
        lacking += [each for each in heirs if not _is_given(each, name) and each not in cls.mro]
    doubts = [f"`{each.name}` may not set" for each in lacking if not _is_given(each, name, only_own=True)]
    doubts += [f"{each.place} may delete" for each in draft.writes(base, name, [Act.DELETE])]
    draft.risks += [f"{doubt} `{name}`, which would now be read on every call" for doubt in doubts]
    return True


def _is_given(cls: Class, name: str, only_own: bool = False) -> bool:
    bindings = (binding for each in cls.mro for binding in each.bindings.get(name, ()))
    is_shared = any(getattr(binding.statement, "value", True) is not None for binding in bindings)
    return is_shared or constructors.is_always_set(cls, name, only_own) or (cls.is_record and name in cls.fields)


def _is_present_here(place: Place, owner: Instance, cls: Class, name: str) -> bool:
    """Whether every way of building the class that leads to the place sets an attribute."""
    if name not in owner.attrs:
        is_inherited = isinstance(owner, Module) and any(base != libraries.MODULE for base in owner.lineage)
        return is_inherited and not any(each.name for each in place.draft.writes(cls, name))
    trace, context = place.trace, [place.site.when, owner.built if isinstance(owner, Module) else ALWAYS]
    if trace.is_specific and cls.is_module:
        trace, context = trace.models.instance(cls), []
        owner = trace.root
    present = NEVER
    if name in owner.attrs:
        for when, _ in guarded(owner.attrs[name]):
            present = trace.conditions.either(present, when)
    return not trace.can_happen(*context, trace.conditions.negate(present))
