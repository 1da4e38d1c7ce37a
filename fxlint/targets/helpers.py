"""Tells the modules that nobody traces on their own, such as metrics and data transforms, from models."""

from collections.abc import Callable

from fxlint.knowledge import libraries
from fxlint.program.classes import Class


def is_data_helper(cls: Class, by_its_package: bool, has_parameters: Callable[[], bool]) -> bool:
    """Whether a class derives from a library's metric or transform.

    With `by_its_package`, it is one too if the project keeps it or a base with those, unless it may be a layer.
    """
    inherited = [name.rpartition(".")[0] for name in cls.lineage if not name.startswith("torch.")]
    inherited += [base.scope.name for base in cls.mro if base.scope.installed]
    if any(libraries.HELPER_PACKAGES.intersection(module.split(".")) for module in inherited):
        return True
    own = {package for base in cls.mro for package in base.scope.name.split(".")} if by_its_package else set()
    return bool(own & libraries.AUGMENTATION_PACKAGES or (own & libraries.HELPER_PACKAGES and not has_parameters()))
