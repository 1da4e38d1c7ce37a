"""Each change that a program could observe, with what it takes to show that none does.

A fix calls the function for each change that it makes. That accounts for every touch of what changes, and adds the
others to the draft's risks. The escapes are added by `Draft.objects`, so none can be forgotten.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable

from fxlint.findings import Declined
from fxlint.knowledge import libraries, train_pipeline
from fxlint.program.classes import Class, last_name
from fxlint.program.definitions import Value
from fxlint.program.escapes import questions, walks
from fxlint.program.escapes.touches import CHANGES, WRITES, Act, Subject, Touch
from fxlint.program.symbols import Variable
from fxlint.rewrite.draft import Draft
from fxlint.source import syntax
from fxlint.trace.record import Models
from fxlint.trace.values import Module, options

_OWN_COPYING = ("__getstate__", "__reduce__", "__reduce_ex__")
_OF_ANY_SEQUENCE = ("__iter__", "__len__", "__getitem__", "append", "extend")
_OF_THE_CHILDREN = libraries.CHILD_VIEWS | {"_modules", "get_submodule"}


def who(touch: Touch) -> str:
    return f"`{touch.method[0].name}.{touch.method[1].name}`" if touch.method else touch.place


def changes_layout(draft: Draft, cls: Class) -> None:
    """The objects hold something else than before."""
    for each in draft.objects(cls).of(Act.SAVE, holders=True):
        draft.risks.append(f"{each.place} may save or load a model whole, and one that was saved before would not run")


def adds_attribute(draft: Draft, cls: Class) -> None:
    changes_layout(draft, cls)
    usage = draft.objects(cls)
    for each in usage.of(Act.BYPASS):
        draft.risks.append(f"{each.place} may use `{cls.name}` without its `__init__`")
    for each in usage.after_construction(usage.of(Act.WALK, name="__dict__"), cls.mro):
        draft.risks.append(f"{each.place} goes through the attributes, and would meet a new one")
    for member in (each for each in draft.symbols.family(cls) if not each.scope.installed):
        draft.risks += [f"`{n}` may leave a new attribute out of a copy" for n in _OWN_COPYING if n in member.bindings]
        if "__setattr__" in member.bindings:
            draft.risks.append("`__setattr__` may refuse or redirect a new attribute")


def adds_child(draft: Draft, cls: Class) -> None:
    """One without state, at the end of `__init__`."""
    for walk in _noticing_walks(draft, cls):
        if walk.method and walk.act is Act.WALK:
            raise Declined(f"{who(walk)} goes through the children, and would meet a new one")
        draft.risks.append(f"{walk.place} goes through the model's modules, and would meet a new one")


def swaps_child(draft: Draft, cls: Class, name: str, child: Module, is_rewritten: Callable[[Touch], bool]) -> None:
    """The train pipeline puts its wrapper in a child's place, and runs the child a step early."""
    usage = draft.objects(cls, _child(name, child))
    if not usage.of(Act.PIPELINE, holders=True):
        return
    for each in usage.after_construction(usage.of(*Act, depth=1), cls.mro):
        is_read = each.act is Act.READ and each.name in train_pipeline.ON_THE_WRAPPER - _OF_THE_CHILDREN
        if not (
            is_read or each.act in (Act.CALL, Act.DEEP_WALK) or is_rewritten(each) or _is_in_its_class(each, child)
        ):
            draft.risks.append(f"{each.place} uses `{name}`, which the pipeline would swap for a wrapper")
    tests = (each for each in usage.of(Act.WALK) if child.type_name in _words_around(each))
    for each in filter(lambda walk: not is_rewritten(walk), (*_noticing_walks(draft, cls), *tests)):
        draft.risks.append(f"{each.place} goes through the model's modules, and would meet a wrapper for `{name}`")


def calls_container(draft: Draft, cls: Class, name: str, child: Module) -> None:
    """A container that was looped over stays as it is, and is called."""
    for each in draft.objects(cls, Subject((name,), 1, child.library)).of(Act.HOOK, depth=1):
        draft.risks.append(f"the hook at {each.place} would run, once `{name}` is called")
    _stays_callable(draft, cls, name)


def replaces_container(
    draft: Draft, cls: Class, name: str, child: Module, is_rewritten: Callable[[Touch], bool], *, by_a_sequence: bool
) -> None:
    """Another kind of module takes a container's place, and is called."""
    changes_layout(draft, cls)
    usage = draft.objects(cls, _child(name, child))
    _stays_callable(draft, cls, name)
    for each in _noticing_walks(draft, cls):
        draft.risks.append(f"{each.place} goes through the model's modules, and `{name}` changes")
    touches = usage.of(*Act, depth=1)
    known = {syntax.children(each.node)[0] for each in touches if isinstance(each.node, ast.Attribute)}
    known |= {part for each in touches for part in syntax.walk(each.node)}
    uses = [
        each for each in touches if each.act is not Act.DEEP_WALK and not (each.act is Act.READ and _is_generic(each))
    ]
    uses += [each for each in usage.of(Act.READ, name=name) if each.name and not _is_only_kept(each, known)]
    if not by_a_sequence:
        uses = usage.after_construction(uses, cls.mro)
    for each in (each for each in uses if not is_rewritten(each)):
        how = last_name(each.node) if each.act is Act.FILL and isinstance(each.node, ast.Call) else each.name
        if not (by_a_sequence and each.act in (Act.READ, Act.FILL) and how in _OF_ANY_SEQUENCE):
            draft.risks.append(f"{each.place} may use `{name}` as the container that it is now")


def freezes(draft: Draft, anchor: Class | Variable, subject: Subject, read_at: tuple[int, int] | None = None) -> None:
    """A value is read once or early, and not when `forward` gets there. Top-level code above it has run by then."""
    if isinstance(anchor, Class):
        usage = draft.objects(anchor, subject)
        found = usage.after_construction(usage.of(*CHANGES, depth=None), draft.symbols.family(anchor))
        found += questions.stray_writes(draft.symbols, anchor, subject.address[0])
    else:
        usage = questions.of_globals(draft.symbols, anchor.scope, subject)
        draft.note_escapes(usage, f"the module of `{anchor.name}`")
        found = [
            e
            for e in usage.of(*CHANGES, depth=None)
            if e.function or e.scope is not anchor.scope or (read_at and read_at < syntax.start(e.node))
        ]
    shown = ".".join(subject.address).removesuffix(".*")
    draft.risks += [
        f"{who(each)} may change `{shown}`, which the pipeline would read once or a step early" for each in found
    ]


def rebindings(draft: Draft, cls: Class, address: tuple[str, ...]) -> list[Touch]:
    """Where an attribute, or one on the way to it, may be assigned after the end of `cls.__init__`."""
    usage = draft.objects(cls, Subject(address, watched=len(address) - 1))
    writes = (each for each in usage.of(*WRITES, depth=None) if each.way.depth < len(address))
    return usage.after_construction(writes, cls.mro)


def settled_values(draft: Draft, models: Models, cls: Class, name: str) -> list[Value] | None:
    """All that an attribute may hold, in a class and its subclasses. None if code assigns it after construction."""
    if draft.later_writes(cls, name, of_subclasses=True):
        return None
    held = [
        models.instance(each).root.attrs.get(name)
        for each in (cls, *draft.symbols.subclasses(cls, cls.scope))
        if each.is_module
    ]
    return [option for value in held if value for option in options(value)] or None


def _stays_callable(draft: Draft, cls: Class, name: str) -> None:
    for each in draft.later_writes(cls, name):
        draft.risks.append(f"{each.place} may replace `{name}` with something that cannot be called")


def _child(name: str, child: Module) -> Subject:
    return Subject((name,), 1, child.cls or child.library)


def _noticing_walks(draft: Draft, cls: Class) -> Iterable[Touch]:
    usage = draft.objects(cls)
    found = [*usage.of(Act.WALK), *usage.of(Act.DEEP_WALK, holders=True)]
    later = usage.after_construction([each for each in found if not each.way.is_holder], cls.mro)
    candidates = (*later, *(each for each in found if each.way.is_holder))
    return [each for each in candidates if each.name != "__dict__" and not walks.is_blind(draft.symbols, each)]


def _is_generic(read: Touch) -> bool:
    return read.name in libraries.MODULE_METHODS - _OF_THE_CHILDREN - {"forward"} | {"training"}


def _is_only_kept(read: Touch, known: set[ast.AST]) -> bool:
    """Whether what is done with an attribute has a touch of its own. A test of its type has none."""
    user = syntax.parent(read.scope.file, read.node)
    return read.node in known or isinstance(user, (ast.Assign, ast.For, ast.comprehension))


def _is_in_its_class(touch: Touch, child: Module) -> bool:
    return bool(touch.method and child.cls and any(touch.method[0] is base.node for base in child.cls.mro))


def _words_around(touch: Touch) -> set[str]:
    statement = syntax.statement_of(touch.scope.file, touch.node)
    return {getattr(each, "id", None) or getattr(each, "attr", "") for each in syntax.walk(statement)}
