"""What the interpreter needs to know of summaries: that some of its objects stand for those of a caller."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import NoReturn, Protocol, TypeVar

from fxlint.program.classes import Class
from fxlint.program.definitions import Value
from fxlint.trace.values import Instance, Module

T = TypeVar("T")


class Caller(Protocol):
    """The place of a call that is being summarised. All that is learnt from it becomes part of the summary's key."""

    @property
    def numbers(self) -> Mapping[Value, int]:
        """The values that stand for the caller's."""

    def give_up(self) -> NoReturn:
        """Have the caller enter the call, since no summary of it would be exact."""

    def asks(self, question: Callable[..., T], *details: Hashable) -> T:
        """What a function of a tracer says of the caller's."""

    def substitute(self, cls: Class) -> Class: ...

    def is_entered(self, module: Module) -> bool: ...

    def holds_lookup(self, module: Module) -> bool: ...

    def fetch_attribute(self, instance: Instance, name: str) -> None: ...

    def fetch_members(self, module: Module) -> None: ...

    def fetch_children(self, module: Module) -> None: ...
