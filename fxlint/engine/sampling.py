"""Picks, of the many variants that reach some files, a few that between them use all that the files define."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from fxlint.source.imports import ImportGraph
from fxlint.source.search import searchable

_BYTES_ALWAYS_TRACED = 100_000
"""Of the files that define variants. More would take longer than a hook should."""
_FEWEST = 3
_DEFINED = re.compile(rb"class (\w+)|def (\w+)\((?=[^)]*(?:Tensor|atch|, *\w+[,)=])|(?!self)\w+[,)=])")
"""Classes, and the functions that may be given a tensor or a batch."""
_NAME = re.compile(rb"\w+(?=[(),])")


def sample(
    owners: list[str], shared: Sequence[str], changed: Sequence[str], graph: ImportGraph, overlay: Mapping[Path, bytes]
) -> list[str]:
    if sum(map(_size, owners)) <= _BYTES_ALWAYS_TRACED:
        return owners

    def words(pattern: re.Pattern[bytes], file: str) -> set[bytes]:
        return {
            found[found.lastindex or 0] for found in pattern.finditer(searchable(Path(file), overlay.get(Path(file))))
        }

    common = graph.reachable_from(shared).union(changed)
    own = {owner: graph.reachable_from([owner]) - common for owner in owners}
    # A base class is traced as part of its heirs, and is often abstract.
    heirs = [each for each in owners if own[each] and not any(each in own[other] for other in owners if other != each)]
    defined = set().union(*(words(_DEFINED, file) for file in changed))
    users = {file for each in heirs for file in own[each] if not graph.imported_by(file).isdisjoint(changed)}
    used = {file: words(_NAME, file) & defined for file in users}
    new = {each: set[bytes]().union(*(used[file] for file in own[each] & users)) for each in heirs}
    cost = {each: sum(map(_size, own[each])) + 1 for each in heirs}
    chosen: list[str] = []
    while new and (any(new.values()) or len(chosen) < _FEWEST):
        best = max(new, key=lambda each: (len(new[each]) / cost[each], bool(own[each] & users), -cost[each]))
        covered = new.pop(best)
        new = {each: names - covered for each, names in new.items()}
        chosen.append(best)
    return [each for each in owners if each in chosen or each in shared]


def _size(file: str) -> int:
    return os.path.getsize(file) if os.path.exists(file) else 0
