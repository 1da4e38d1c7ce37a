from functools import cache
from typing import NamedTuple

import pytest

from invariance.projects import PROJECTS, check, write


class Checked(NamedTuple):
    root: object
    files: dict[str, str]
    findings: list
    """Those of a whole run without a cache."""


@pytest.fixture(scope="session")
def checked(tmp_path_factory):
    """Gives a project by its name, written and checked once. Tests must not change it."""

    @cache
    def project(name):
        files = PROJECTS[name]()
        root = write(tmp_path_factory.mktemp(name).resolve(), files)
        findings = check(root)
        assert findings
        return Checked(root, files, findings)

    return project


@pytest.fixture
def root(tmp_path):
    return tmp_path.resolve() / "project"
