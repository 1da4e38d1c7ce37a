"""Reads the version of a package from a project's lock and requirement files."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

Version = tuple[int, int]

PIN_FILES = (
    "uv.lock",
    "poetry.lock",
    "pdm.lock",
    "pylock.toml",
    "requirements.txt",
    "requirements.in",
    *(f"requirements/{name}.txt" for name in ("base", "common", "runtime", "requirements")),
    "constraints.txt",
    "pyproject.toml",
    "setup.cfg",
    "setup.py",
    "environment.yml",
    "environment.yaml",
)
_INCLUDED = re.compile(r"^[ \t-]*(?:-[rc][ \t]*|--(?:requirement|constraint)[ \t=]+)([^\s#]+)", re.M)
_OTHER_NAMES = {"torch": "(?:py)?torch"}


def parse_version(text: str) -> Version | None:
    match = re.match(r"v?(\d+)(?:\.(\d+))?", text.strip())
    return (int(match[1]), int(match[2] or 0)) if match else None


def pinned(package: str, newest: Version, folder: Path, read: Callable[[Path], str]) -> Version | None:
    """The newest release that the first file which limits a package allows."""
    name = _OTHER_NAMES.get(package, package)
    locked = re.compile(rf'^name = "{package}"\s+version = "(\d+\.\d+)', re.M)
    required = re.compile(
        rf"""^[^#\n]*?(?<![\w./-]){name}(?:-cpu)?(?:\[.*?\])?(?: = (?:{{ *version = )?["'])?"""
        r"""[ \t]*([<>=~!^\d][^"';#\n]*|@ \S+)""",
        re.M | re.I,
    )
    for text in _texts(folder, read):
        if found := locked.search(text):
            return parse_version(found[1])
        for requirement in required.findall("\n".join(row for row in text.splitlines() if package in row.lower())):
            if version := _newest_allowed(requirement, newest):
                return version
    return None


def _texts(folder: Path, read: Callable[[Path], str]) -> Iterator[str]:
    """Each file is followed by those that it includes."""
    pending, seen = [folder / name for name in reversed(PIN_FILES)], set()
    while pending:
        path = pending.pop()
        if path.resolve() not in seen:
            seen.add(path.resolve())
            yield (text := read(path))
            pending += [path.parent / name for name in reversed(_INCLUDED.findall(text)) if name.isprintable()]


def _newest_allowed(requirement: str, newest: Version) -> Version | None:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    if requirement.startswith("@"):  # the address of a wheel
        return parse_version(requirement.rpartition("/")[2].partition("-")[2])
    requirement = re.sub(r"^=?(?=\d)", "==", re.sub(r"\s+(--.*|\\)$", "", requirement.strip()))
    if re.fullmatch(r"===?\s*[^,]+", requirement):
        return parse_version(requirement.lstrip("="))
    try:
        allowed = SpecifierSet(requirement)
    except InvalidSpecifier:
        return None
    releases = ((major, minor) for major in range(newest[0], -1, -1) for minor in range(20, -1, -1))
    fitting = (r for r in releases if r <= newest and any(f"{r[0]}.{r[1]}.{patch}" in allowed for patch in range(3)))
    return next(fitting, None)
