"""A summary's view of its caller: symbolic arguments that are built from keys, and the questions that it may ask."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NoReturn, TypeVar

from fxlint.program.classes import Class
from fxlint.program.definitions import Library, Value
from fxlint.trace.conditions import ALWAYS, Condition, Variable, variable_of
from fxlint.trace.tree import ANY_NAME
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
from fxlint.tracer.summaries.keys import NO_KEY, Question
from fxlint.tracer.summaries.machine import Key, SummarisingMachine

T = TypeVar("T")
_CONSTANTS = {("const", type(each.value), each.value): each for each in (NONE, TRUE, FALSE)}


class GivenUp(Exception):
    """The call that a machine runs cannot be summarised."""

    def __init__(self, m: SummarisingMachine) -> None:
        self.machine = m


class SymbolicArguments:
    """Builds values from keys, in the order in which the describer numbered those that they stand for."""

    def __init__(self, m: SummarisingMachine, *, are_inputs: bool = False) -> None:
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

    def arguments(self, key: Key) -> Arguments:
        positional, keywords, is_open, rest = key
        built = [self.build(each) for each in positional]
        return Arguments(built, {name: self.build(each) for name, each in keywords}, is_open, (*self._entries(rest),))

    def adopt(self, value: Value) -> None:
        """Take an input that the tracer has made for a root as a symbolic argument. It may be optional."""
        cases = guarded(value)
        self.variables += [variable_of(when) for when, _ in cases[:-1]]
        self._kept(cases[-1][1])

    def build(self, key: Key) -> Value:
        form, m = key[0], self.m
        if form == "const":
            return _CONSTANTS.get(key) or Const(key[2])
        if form in ("static", "same"):
            found: Value = key[1] if form == "static" else self.values[key[1]]
            return found
        if form == "library":
            return Library(key[1])
        if form == "either":
            shares = m.shares([self._when(is_open) for is_open in key[1]])
            return Either([(when, self.build(option)) for when, option in zip(shares, key[2], strict=True)])
        if form == "partial":
            return Partial(self.build(key[1]), self.arguments(key[2]))
        if form == "heir":
            return self._kept(Heir(key[1], partial(self._about_class, len(self.values))))
        if form in ("module", "object", "record"):
            return self._object(key)
        if form == "collection":
            collection = Collection(key[1], [])
            self._kept(collection)
            collection.missing, collection.is_pooled, collection.entries = *key[2:4], self._entries(key[4])
            self.entries[collection] = list(collection.entries)
            return collection
        return self._kept(self._simple(key))

    def _simple(self, key: Key) -> Value:
        if key[0] == "traced":
            node = Traced(Op.INPUT if self._are_inputs else key[1], key[2], [], {}, self.m.site(self.m.origin))
            node.kind, node.certain, node.varies, node.hint = key[3:]
            self.m.events.add(node)
            return node
        if key[0] == "unknown":
            return Unknown(key[1])
        if key[0] == "parameter":
            weight = Parameter()
            weight.holder = (Module(None, None, None), ANY_NAME) if key[1] else None
            return weight
        value: Config | Tensor
        if key[0] == "config":
            value = Config(key[1], plain=key[2], nullable=True, volatile=key[3])
        else:
            value = Tensor(None, key[1])
        value.holder = self._elsewhere if key[-1] else None
        return value

    def _object(self, key: Key) -> Instance:
        instance = (Module if key[0] == "module" else Instance)(None, None, None)
        self._kept(instance)
        if key[0] == "record":
            instance.cls, instance.attrs = key[1], {name: self.build(field) for name, field in key[2]}
            self.attributes.update({(instance, name): value for name, value in instance.attrs.items()})
            return instance
        cls: Any = key[1] and self.build(key[1])
        instance.cls, instance.library, instance.is_symbolic = cls, key[2], True
        if isinstance(instance, Module):
            instance.is_lookup, instance.repeated, is_held, is_building = key[3:]
            instance.holder = self._elsewhere if is_held else None
            self.m.building = instance if is_building else self.m.building
        return instance

    def _entries(self, keys: Key) -> list[Entry]:
        entries = []
        for is_open, name, value, repeated in keys:
            when, built = self._when(is_open), name and self.build(name)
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


class Caller(SymbolicArguments):
    """Symbolic arguments whose objects are filled in by questions, as the call looks into them."""

    def __init__(self, m: SummarisingMachine, answer: Callable[[Question], Key]) -> None:
        super().__init__(m)
        self._answer = answer
        self._known: dict[Question, Value | None] = {}
        self._listed: set[Module] = set()

    def give_up(self) -> NoReturn:
        raise GivenUp(self.m)

    def asks(self, question: Callable[..., T], *details: Hashable) -> T:
        found: T = self._ask("tracer", question, *details)[0]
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

    def is_ordinary(self, module: Module) -> bool:
        return bool(self._ask("ordinary", self.numbers[module])[0])

    def fetch_attribute(self, instance: Instance, name: str) -> None:
        if (instance, name) in self.attributes:
            return
        self.attributes[instance, name] = None
        if answer := self._ask("attribute", self.numbers[instance], name):
            present, value = self._when(answer[0]), self.build(answer[1])
            if isinstance(instance, Module):
                for option in options(value):
                    if isinstance(option, (Module, Config, Tensor)) and option.holder is self._elsewhere:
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
        asked = (question, number, *details)
        if asked not in self._known:
            answer = self._ask(*asked)
            self._known[asked] = self.build(answer) if answer else None
        return self._known[asked] is TRUE if question == "derives" else self._known[asked]

    def _ask(self, *question: object) -> Key:
        answer = self._answer(question)
        if answer is NO_KEY:
            self.give_up()
        return answer
