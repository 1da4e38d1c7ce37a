"""The name under which Python imports a file. Needs only the standard library, as workers use it too."""

import os
import re

_RELATIVE_IMPORT = re.compile(rb"^\s*from\s+\.", re.MULTILINE)


def import_location(file: str, project_root: str) -> tuple[str, str]:
    """The folder that has to be on `sys.path` for a file, and the file's dotted name from there."""
    folder = os.path.dirname(file)
    above = _folders_above(folder, project_root)
    packages = [candidate for candidate in above if os.path.isfile(os.path.join(candidate, "__init__.py"))]
    if packages:
        folder = os.path.dirname(packages[-1])
    elif above and _has_relative_import(file):  # a namespace package
        folder = os.path.dirname(above[-1])
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.basename(folder).isidentifier():
        folder = os.path.dirname(folder)
    parts = os.path.splitext(os.path.relpath(file, folder))[0].split(os.sep)
    return folder, ".".join(parts[:-1] if parts[-1] == "__init__" and len(parts) > 1 else parts)


def _folders_above(folder: str, project_root: str) -> list[str]:
    """The folders from this one outwards that could be packages of the project."""
    found = []
    while folder.startswith(os.path.join(project_root, "")) and folder != project_root:
        name = os.path.basename(folder)
        if not name.isidentifier() or (name == "src" and not os.path.isfile(os.path.join(folder, "__init__.py"))):
            break
        found.append(folder)
        folder = os.path.dirname(folder)
    return found


def _has_relative_import(file: str) -> bool:
    try:
        with open(file, "rb") as source:
            return bool(_RELATIVE_IMPORT.search(source.read()))
    except OSError:
        return False
