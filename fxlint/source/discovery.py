"""Finds the Python files below a folder."""

from pathlib import Path


def project_files(root: Path) -> list[Path]:
    """The project's own `.py` files, in order."""
    return sorted(path for path in root.rglob("*.py") if not any(p.startswith(".") for p in path.relative_to(root).parts))
