"""The grammar's productions by stage. Each writes code into a scope and returns an expression."""

from collections.abc import Callable
from typing import NamedTuple


class Construct(NamedTuple):
    stage: str
    is_defect: bool
    weight: int
    write: Callable

    @property
    def name(self):
        return ("!" if self.is_defect else "") + self.write.__name__

    def __call__(self, scope, *arguments):
        scope.project.constructs.append(self.name)
        return self.write(scope, *arguments)


class Stage:
    """The alternatives for one place in a model, registered by decorator."""

    def __init__(self, name):
        self.name = name
        self.constructs = []

    def harmless(self, weight=1):
        return lambda write: self._add(write, False, weight)

    def defect(self, weight=1):
        return lambda write: self._add(write, True, weight)

    def _add(self, write, is_defect, weight):
        self.constructs.append(Construct(self.name, is_defect, weight, write))
        return write


def choose(random, stages, is_defect):
    options = [construct for stage in stages for construct in stage.constructs if construct.is_defect == is_defect]
    return random.choices(options, [construct.weight for construct in options])[0]
