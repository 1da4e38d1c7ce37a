"""Checking needs no torch, and the package list is complete. import-linter holds the folders to their order."""

import ast
import re
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def offenders(folder, pattern):
    paths = (REPOSITORY / folder).rglob("*.py")
    return {str(p.relative_to(REPOSITORY)) for p in paths for name in imports(p) if re.match(pattern, name)}


def test_only_the_workers_import_torch():
    importers = offenders("fxlint", r"torch(rec)?\b") | offenders("rules", r"torch(rec)?\b")
    assert {path for path in importers if not path.startswith("fxlint/verify/worker/")} == set()


def test_every_package_is_shipped():
    listed = (REPOSITORY / "pyproject.toml").read_text()
    for marker in (*REPOSITORY.glob("fxlint/**/__init__.py"), *REPOSITORY.glob("rules/**/__init__.py")):
        name = ".".join(marker.parent.relative_to(REPOSITORY).parts)
        assert f'"{re.sub("^rules", "fxlint_rules", name)}"' in listed
