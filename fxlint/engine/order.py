"""Orders the files of a large project so that each comes while the modules that it imports are still in memory."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from fxlint.source.search import searchable

_IMPORTED = re.compile(rb"\nfrom [\w.]*?(\w+) import")
_BYTES_IN_MEMORY = 800_000
_MAX_USERS = 25
"""A module that more files import stays in memory anyway."""


def by_shared_imports(paths: Sequence[Path], overlay: Mapping[Path, bytes]) -> list[int]:
    """The indices of the paths. Imports are only guessed from the text, since the order changes no result."""
    sizes, imports = _guessed_imports(paths, overlay)
    users = defaultdict[int, list[int]](list)
    for user, imported in enumerate(imports):
        for each in imported:
            users[each].append(user)
    users = defaultdict(list, {each: found for each, found in users.items() if len(found) <= _MAX_USERS})
    needs = [[*(each for each in imported if users[each]), user] for user, imported in enumerate(imports)]
    # Where nothing is near, go on with a file that rests on the same large module as the last.
    families = iter(sorted(range(len(paths)), key=lambda i: max(imports[i], key=sizes.__getitem__, default=-1)))
    done: dict[int, None] = {}
    recent: dict[int, int] = {}

    def share_missing(file: int) -> float:
        return sum(sizes[each] for each in needs[file] if each not in recent) / sum(sizes[each] for each in needs[file])

    while len(done) < len(paths):
        near = [file for each in recent for file in (each, *users[each]) if file not in done]
        chosen = min(near, key=share_missing) if near else next(file for file in families if file not in done)
        done[chosen] = None
        for each in needs[chosen]:
            recent[each] = recent.pop(each, sizes[each])
        while sum(recent.values()) > _BYTES_IN_MEMORY:
            del recent[next(iter(recent))]
    return list(done)


def _guessed_imports(paths: Sequence[Path], overlay: Mapping[Path, bytes]) -> tuple[list[int], list[list[int]]]:
    """Each file's size, and the files that it imports by a name that no other has."""
    by_name = defaultdict[bytes, list[int]](list)
    for index, path in enumerate(paths):
        by_name[path.stem.encode(errors="replace")].append(index)
    sizes, imports = [], []
    for path in paths:
        data = searchable(path, overlay.get(path))
        sizes.append(max(len(data), _BYTES_IN_MEMORY // 100))
        imports.append([by_name[name][0] for name in dict.fromkeys(_IMPORTED.findall(data)) if len(by_name[name]) == 1])
    return sizes, imports
