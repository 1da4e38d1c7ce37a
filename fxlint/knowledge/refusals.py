"""The places in torch's operations that refuse a Proxy, as `tests/operations/sweep.py` found them.

A line has an operation and then its slots. A slot is a position or a keyword. `[]` after it means inside a list, and
`+` before it means that it is refused even where the first argument is traced. A bare name is a real tensor's method.
"""

from functools import cache
from pathlib import Path

from fxlint.knowledge.operations import PARSES_PROXIES_SINCE


def path_for(torch_version: tuple[int, ...]) -> Path:
    kind = "old" if torch_version < PARSES_PROXIES_SINCE else "new"
    return Path(__file__).with_name(f"refusals_of_{kind}_torch.txt")


@cache
def refused_slots(torch_version: tuple[int, ...]) -> dict[str, list[str]]:
    lines = map(str.split, path_for(torch_version).read_text(encoding="ascii").splitlines())
    return {name: slots for name, *slots in lines}
