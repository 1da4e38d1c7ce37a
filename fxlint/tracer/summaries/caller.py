"""A summary's view of its caller: stand-ins that are built from outlines, and the questions that it may ask."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, TypeVar

from fxlint.program.classes import Class
from fxlint.program.definitions import Library, Value
from fxlint.trace.conditions import ALWAYS, Condition, Variable, variable_of
from fxlint.trace.record import Need, Obstacle
from fxlint.trace.values import (
    FALSE,
    NONE,
    TRUE,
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
    Partial,
    Tensor,
    Traced,
    Unknown,
    guarded,
    options,
)
from fxlint.tracer.heirs import Heir
from fxlint.tracer.machine import Habit, Machine, Tracer
from fxlint.tracer.summaries.outlines import UNFIT, Outline, Outliner, Question

T = TypeVar("T")
_CONSTANTS = {("const", type(each.value), each.value): each for each in (NONE, TRUE, FALSE)}


class GivenUp(Exception):
    """The call that a machine runs cannot be summarised."""

    def __init__(self, m: Machine) -> None:
        self.machine = m


class StandIns:
    """Builds values from outlines, in the order in which the outliner numbered those that they stand for."""

    def __init__(self, m: Machine, *, are_inputs: bool = False) -> None:
        self.m = m
        self.values: list[Value] = []
        self.numbers: dict[Value, int] = {}
        self.variables: list[Variable] = []
        self.entries: dict[Collection, list[Entry]] = {}
        """What each collection held at first."""
        self.attributes: dict[tuple[Instance, str], Value | None] = {}
        """What each attribute that was asked about held at first."""
        self._are_inputs = are_inputs
        self._elsewhere = (Module(None, None, None), "")

    def arguments(self, outline: Outline) -> Arguments:
        positional, keywords, is_open, rest = outline
        built = [self.build(each) for each in positional]
        return Arguments(built, {name: self.build(each) for name, each in keywords}, is_open, (*self._entries(rest),))

    def build(self, outline: Outline) -> Value:
        form, m = outline[0], self.m
        if form == "const":
            return _CONSTANTS.get(outline) or Const(outline[2])
        if form in ("static", "same"):
            found: Value = outline[1] if form == "static" else self.values[outline[1]]
            return found
        if form == "library":
            return Library(outline[1])
        if form == "either":
            shares = m.shares([self._when(is_open) for is_open in outline[1]])
            return Either([(when, self.build(option)) for when, option in zip(shares, outline[2], strict=True)])
        if form == "partial":
            return Partial(self.build(outline[1]), self.arguments(outline[2]))
        if form == "heir":
            return self._kept(Heir(outline[1], partial(self._about_class, len(self.values))))
        if form in ("module", "object", "record"):
            return self._object(outline)
        if form == "collection":
            collection = Collection(outline[1], [])
            self._kept(collection)
            collection.missing, collection.is_pooled, collection.entries = *outline[2:4], self._entries(outline[4])
            self.entries[collection] = list(collection.entries)
            return collection
        return self._kept(self._simple(outline))

    def _simple(self, outline: Outline) -> Value:
        if outline[0] == "traced":
            node = Traced(Op.INPUT if self._are_inputs else outline[1], outline[2], [], {}, self.m.site(self.m.origin))
            node.kind, node.certain, node.varies, node.hint = outline[3:]
            self.m.events.add(node)
            return node
        if outline[0] in ("parameter", "unknown"):
            return Parameter() if outline[0] == "parameter" else Unknown(outline[1])
        value: Config | Tensor
        if outline[0] == "config":
            value = Config(outline[1], plain=outline[2], nullable=True, volatile=outline[3])
        else:
            value = Tensor(None, outline[1])
        value.holder = self._elsewhere if outline[-1] else None
        return value

    def _object(self, outline: Outline) -> Instance:
        instance = (Module if outline[0] == "module" else Instance)(None, None, None)
        self._kept(instance)
        if outline[0] == "record":
            instance.cls, instance.attrs = outline[1], {name: self.build(field) for name, field in outline[2]}
            self.attributes.update({(instance, name): value for name, value in instance.attrs.items()})
            return instance
        cls: Any = outline[1] and self.build(outline[1])
        instance.cls, instance.library, instance.is_stand_in = cls, outline[2], True
        if isinstance(instance, Module):
            flags, instance.given_classes, is_held, is_building = outline[3:]
            instance.is_lookup, instance.repeated, instance.is_extended, instance.is_given_code = flags
            instance.holder = self._elsewhere if is_held else None
            self.m.building = instance if is_building else self.m.building
        return instance

    def _entries(self, outlines: Outline) -> list[Entry]:
        entries = []
        for is_open, key, value, repeated in outlines:
            when, built = self._when(is_open), key and self.build(key)
            entries.append(Entry(self.build(value), built, when, repeated))
        return entries

    def _when(self, is_open: bool) -> Condition:
        if not is_open:
            return ALWAYS
        literal = self.m.conditions.fresh()
        self.variables.append(variable_of(literal))
        return literal

    def _kept(self, value: Value) -> Value:
        self.numbers[value] = len(self.values)
        self.values.append(value)
        return value

    def _about_class(self, number: int, question: str, *details: object) -> Value | bool | None:
        raise GivenUp(self.m)


class Caller(StandIns):
    def __init__(self, m: Machine, outliner: Outliner) -> None:
        super().__init__(m)
        self._outliner = outliner
        self._known: dict[Question, Value | None] = {}
        self._listed: set[Module] = set()

    def give_up(self) -> NoReturn:
        raise GivenUp(self.m)

    def note_module(self) -> None:
        """Told of each module that the call makes."""

    def tracer(self) -> Tracer:
        found: Tracer = self._ask("tracer")[0]
        return found

    def has(self, what: Habit | Need | Obstacle) -> bool:
        return bool(self._ask("has", what)[0])

    def asks(self, question: Callable[..., T], *details: str) -> T:
        found: T = self._ask("setting", question, *details)[0]
        return found

    def substitute(self, cls: Class) -> Class:
        found: Class = self._ask("substitute", cls)[0]
        return found

    def has_stopped(self) -> bool:
        return bool(self._ask("stopped")[0])

    def is_entered(self, module: Module) -> bool:
        return bool(self._ask("entered", self.numbers[module])[0])

    def holds_lookup(self, module: Module) -> bool:
        return bool(self._ask("holds", self.numbers[module])[0])

    def fetch_attribute(self, instance: Instance, name: str) -> None:
        if (instance, name) in self.attributes:
            return
        self.attributes[instance, name] = None
        if answer := self._ask("attribute", self.numbers[instance], name):
            present, value = self._when(answer[0]), self.build(answer[1])
            for option in options(value) if isinstance(instance, Module) else ():
                if isinstance(option, (Module, Config, Tensor)) and option.holder is self._elsewhere:
                    assert isinstance(instance, Module)
                    option.holder = (instance, name)
            if present != ALWAYS:
                value = Either([(self.m.conditions.both(present, when), option) for when, option in guarded(value)])
            self.attributes[instance, name] = instance.attrs[name] = value

    def fetch_members(self, module: Module) -> None:
        if module.members not in self.entries:
            module.members.entries = self._entries(self._ask("members", self.numbers[module]))
            self.entries[module.members] = list(module.members.entries)

    def fetch_children(self, module: Module) -> None:
        if module not in self._listed:
            self._listed.add(module)
            self.fetch_members(module)
            names = self._ask("children", self.numbers[module])[1:]
            for name in names:
                self.fetch_attribute(module, name)
            module.attrs = {name: module.attrs[name] for name in names if name in module.attrs} | module.attrs

    def _about_class(self, number: int, question: str, *details: object) -> Value | bool | None:
        key = (question, number, *details)
        if key not in self._known:
            answer = self._ask(*key)
            self._known[key] = self.build(answer) if answer else None
        return self._known[key] is TRUE if question == "derives" else self._known[key]

    def _ask(self, *question: object) -> Outline:
        answer = self._outliner.answer(question)
        if answer is UNFIT:
            self.give_up()
        return answer


class BlindCaller(Caller):
    """Asks which methods the receiver has, and no more. Its attributes are settings until the summary is applied."""

    def note_module(self) -> None:
        self.give_up()

    def fetch_attribute(self, instance: Instance, name: str) -> None:
        return

    def fetch_members(self, module: Module) -> None:
        self.entries.setdefault(module.members, [])

    def fetch_children(self, module: Module) -> None:
        self.fetch_members(module)

    def _about_class(self, number: int, question: str, *details: object) -> Value | bool | None:
        heir = self.values[number]
        assert isinstance(heir, Heir)
        if question == "actual":
            return heir.base
        return super()._about_class(number, "method" if question == "member" else question, *details)
