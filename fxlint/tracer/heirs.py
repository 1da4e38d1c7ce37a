"""The class of a method's receiver, as a summary sees it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Value


class Ancestry(NamedTuple):
    base: Class
    lineage: frozenset[str]
    is_fully_known: bool
    is_module: bool


class Heir(Class):
    """Any subclass of `base`. It asks the caller's real class, so all subclasses that answer alike share a summary."""

    def __init__(self, ancestry: Ancestry, ask: Callable[..., Value | bool | None]) -> None:
        self.base, self.lineage, self.is_fully_known, self.is_module = ancestry
        super().__init__(self.base.node, self.base.scope, lambda *_: None)
        self.mro = self.base.mro
        self.ask = ask

    def attribute(self, name: str, after: Class | None) -> Value | None:
        found = self.ask("member", name, after)
        return found if isinstance(found, Value) else None

    def definer(self, name: str, after: Class | None = None) -> Class | None:
        return self if self.attribute(name, after) else None

    def method(self, name: str, after: Class | None = None) -> Function | None:
        found = self.attribute(name, after)
        return found if isinstance(found, Function) and found.owner else None

    def derives_from(self, base: Class) -> bool:
        return base in self.mro or self.ask("derives", base) is True

    def actual(self) -> Class:
        found = self.ask("actual")
        assert isinstance(found, Class)
        return found

    def detach(self) -> None:
        """From now on it is its base, and holds no caller."""
        self.ask = partial(_as_base, self.base)


def _as_base(base: Class, question: str, name: object = None, after: Class | None = None) -> Value | None:
    return base if question == "actual" else base.method(name, after) if isinstance(name, str) else None
