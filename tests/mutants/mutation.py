"""Puts one construct into a host, and asks both the real tracer and fxlint."""

import ast
import inspect
import linecache
import random
import re
import shutil
import sys
import tempfile
import types
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from textwrap import indent
from typing import NamedTuple

import torch

import fxlint
from mutants.constructs import CONSTRUCTS, PRELUDE
from mutants.hosts import verdict

_MISREADS_A_PROXY = "finfo(V.dtype)"
"""torch takes the Proxy's memory for a dtype. Whether that raises changes from call to call, and it is never right."""


class Ruling(NamedTuple):
    real: str
    codes: list
    """Of the findings that the host did not have."""
    description: str

    @property
    def agrees(self):
        return (self.real != "ok") == bool(self.codes)


def rulings(hosts, seeds):
    """fxlint checks them all at once, each as a further file beside its host in a copy of the package."""
    drawn = {seed: _drawn(hosts, seed) for seed in seeds}
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        (root / "pyproject.toml").write_text("[tool.fxlint]\n")
        for top in {sys.modules[host.cls.__module__.partition(".")[0]] for host in hosts}:
            if hasattr(top, "__path__"):
                shutil.copytree(top.__path__[0], root / top.__name__, ignore=shutil.ignore_patterns("__pycache__"))
        pairs = {}
        for seed, (host, source, *_) in drawn.items():
            stem = root.joinpath(*host.cls.__module__.split("."))
            pairs[seed] = [stem.with_name(f"{stem.name}_{suffix}.py") for suffix in (seed, "unchanged")]
            for path, text in zip(pairs[seed], (source, _source_of(host)), strict=True):
                path.write_text(text)
        found = defaultdict(Counter)
        paths = sorted({path for pair in pairs.values() for path in pair})
        for each in fxlint.check_paths(paths, config=root / "pyproject.toml", select=["FX2", "FX3"], tracer="fx"):
            found[each.span.path][each.code] += 1
    return [Ruling(drawn[s][2], sorted(found[new] - found[old]), drawn[s][3]) for s, (new, old) in pairs.items()]


def _drawn(hosts, seed):
    """A mutant that does not run is drawn again."""
    rng = random.Random(seed)
    while True:
        host, construct = rng.choice(hosts), rng.choice(CONSTRUCTS)
        source, row = _mutated(_source_of(host), host, construct, rng)
        with suppress(Exception):
            description = f"{seed} {host.cls.__module__}.{host.cls.__name__}:{row} {construct.code!r}"
            real = _real_verdict(host, source, seed)
            return host, source, "undefined" if _MISREADS_A_PROXY in construct.code else real, description


def _source_of(host):
    return Path(inspect.getfile(host.cls)).read_text()


def _mutated(text, host, construct, rng):
    """An expression either goes in above a statement or is swapped for a variable in it."""
    statement, variable = rng.choice(host.places)
    code, lines = re.sub(r"\bV\b", variable.id, construct.code), text.splitlines()
    cls = next(each for each in ast.walk(ast.parse(text)) if getattr(each, "name", "") == host.cls.__name__)
    init = next(each for each in cls.body[::-1] if getattr(each, "name", "") == "__init__")
    first = ast.parse(code).body[0]
    is_expression = "\n" not in code and isinstance(first, ast.Expr) and "_assert" not in code
    added = [(init.end_lineno, indent(construct.init, " " * init.body[0].col_offset))]
    added += [(min(each.lineno for each in (cls, *cls.decorator_list)) - 1, PRELUDE + construct.top)]
    if is_expression and rng.random() < 0.5:
        line = lines[variable.lineno - 1]
        lines[variable.lineno - 1] = f"{line[: variable.col_offset]}({code}){line[variable.end_col_offset :]}"
    else:
        added += [
            (statement.lineno - 1, indent(f"{variable.id} = " * is_expression + code, " " * statement.col_offset))
        ]
    for row, new in sorted(added, reverse=True):
        lines.insert(row, new)
    return "\n".join(lines) + "\n", statement.lineno


def _real_verdict(host, source, seed):
    original = sys.modules[host.cls.__module__]
    module = types.ModuleType(f"{original.__name__}_mutant")
    module.__package__, module.__file__ = original.__package__, f"<mutant {seed}>"
    linecache.cache[module.__file__] = len(source), None, source.splitlines(True), module.__file__
    sys.modules[module.__name__] = module
    wraps = torch.fx._symbolic_trace._wrapped_fns_to_patch
    known = dict(wraps)
    try:
        exec(compile(source, module.__file__, "exec"), vars(module))
        return verdict(getattr(module, host.cls.__name__), host.arguments, host.shape)
    finally:
        del sys.modules[module.__name__]
        wraps.clear()
        wraps.update(known)
