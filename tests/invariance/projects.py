"""The projects that the rule is tried on, each as the text of its files by name, and how they are checked."""

import os
import re
from collections import Counter
from pathlib import Path
from random import Random

from differential.grammar import generate
from pipeline.cases import CASES as PIPELINE_CASES

import fxlint
from fxlint.registry import load_catalog
from invariance.markdown import CASES

REPOSITORY = Path(__file__).resolve().parents[2]
SEED = int(os.environ.get("INVARIANCE_SEED", "20"))
"""Another gives other models, examples, layouts and edits."""
_SHARED = {"fxlint.toml": "", "batches.py": (REPOSITORY / "tests/differential/batches.py").read_text()}
_BEFORE = re.compile(r"^## Before\n+```python\n(.*?)^```$", re.M | re.S)


def _generated():
    """Packages of several files, which import from one another in many styles."""
    models = [generate(seed) for seed in range(SEED, SEED + 60)]
    flawed = [model for model in models if len(model.files) > 2 and not model.is_meant_clean]
    return _SHARED | {name: text for model in flawed[:4] for name, text in model.files.items()}


def _pipeline_cases():
    names = Random(SEED).sample(sorted(PIPELINE_CASES), 6)
    return _SHARED | {f"{name}.py": PIPELINE_CASES[name].source for name in names}


def _fixtures():
    paths = [*REPOSITORY.glob("fixtures/*.py"), *REPOSITORY.glob("fixtures/before/*.py")]
    return {"fxlint.toml": ""} | {path.name: path.read_text() for path in paths}


def _rule_examples():
    """Each is a project of its own, since one example's pipeline or tracer would count for the others."""
    files, catalog = {}, load_catalog()
    for code in Random(SEED).sample(sorted(code for code in catalog if code > "FX100"), 16):
        if example := _BEFORE.search(catalog[code].documentation):
            files[f"{code}/fxlint.toml"] = f'extend-select = ["{code}"]\n'
            files[f"{code}/example.py"] = example[1]
    return files


def _written_cases():
    return {f"{case}/{name}": text for case, states in CASES.items() for name, text in states[0].files.items()}


PROJECTS = {
    "generated": _generated,
    "pipeline_cases": _pipeline_cases,
    "fixtures": _fixtures,
    "rule_examples": _rule_examples,
    "written_cases": _written_cases,
}


def write(root, files):
    """Make a folder hold just these Python files, and touch none that is as it should be."""
    for path in root.rglob("*.py"):
        if path.relative_to(root).as_posix() not in files:
            path.unlink()
    for name, text in files.items():
        path = root / name
        if not path.exists() or path.read_text() != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    return root


def check(paths, **options):
    """The findings, of which none may be a failure of fxlint's."""
    findings = fxlint.check_paths(paths, **options)
    assert [finding for finding in findings if finding.code < "FX100"] == []
    return findings


def tier(finding):
    if finding.fix is None:
        return "unfixed"
    return "safe" if finding.fix.is_safe else "unsafe"


def without_positions(findings, root):
    """What stays the same when the layout changes."""
    return Counter((f.span.path.relative_to(root).as_posix(), f.scope, f.code, tier(f)) for f in findings)


def with_positions(findings, root):
    return [(f.span.path.relative_to(root).as_posix(), f.span.start.row, f.code, tier(f)) for f in findings]
