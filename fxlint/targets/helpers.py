"""Tells the modules that nobody traces on their own, such as metrics and data transforms, from models."""

from collections.abc import Callable

from fxlint.knowledge import libraries
from fxlint.program.classes import Class


def is_data_helper(cls: Class, by_its_package: bool, has_parameters: Callable[[], bool]) -> bool:
    """Whether a class derives from a library's metric or transform.

    With `by_its_package`, a class without parameters is one too if it or a base lies in a package for those.
    """
    inherited = [*cls.lineage, *(f"{base.scope.name}.{base.name}" for base in cls.mro if base.scope.installed)]
    if any(map(libraries.is_in_a_helper_package, inherited)):
        return True
    is_filed_as_one = any(libraries.is_in_a_helper_package(f"{base.scope.name}.{base.name}") for base in cls.mro)
    return by_its_package and is_filed_as_one and not has_parameters()
