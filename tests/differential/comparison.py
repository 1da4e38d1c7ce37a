"""Compares fxlint's findings, verdicts and fixes with the referee's rulings."""

import json
import shutil
import subprocess
import sys
import traceback
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from differential.grammar import Model, write_models
from fxlint.checker import Checker
from fxlint.findings import Verdict
from fxlint.options import AnalysisOptions
from fxlint.registry import load_rules

FIX_MODES = {"safe": ["--fix"], "unsafe": ["--fix", "--unsafe-fixes"]}
VERDICT_CLASSES = {
    Verdict.PIPELINED: "pipelined",
    Verdict.UNKNOWN: "unknown",
    Verdict.NOT_PIPELINED: "not pipelined",
    Verdict.WRONG_RESULT: "broken",
    Verdict.CRASH: "broken",
}


class Disagreement(NamedTuple):
    kind: str
    model: Model
    detail: str


@dataclass
class Report:
    disagreements: list[Disagreement] = field(default_factory=list)
    unknowns: list[Disagreement] = field(default_factory=list)
    """Lookups on which fxlint gave no verdict. They are listed, but are not wrong."""
    counts: Counter = field(default_factory=Counter)
    real_verdicts: Counter = field(default_factory=Counter)

    def disagree(self, kind, model, detail):
        self.disagreements.append(Disagreement(kind, model, detail))


class FxlintError(Exception):
    """The command failed as a whole, so its fixes cannot be judged."""


def compare(models, folder, referee, check=True, fix_modes=tuple(FIX_MODES)):
    """Write the models to `folder`/original, and each mode's rewritten copies beside that."""
    report = Report()
    original = _fresh_copy(models, folder / "original")
    rulings = {model.seed: referee.judge(original, model) for model in models}
    for model in models:
        ruling = rulings[model.seed]
        report.real_verdicts[ruling.verdict] += 1
        if ruling.verdict == "does not run" or (ruling.verdict == "ok") != model.is_meant_clean:
            report.disagree("grammar: not the verdict that was meant", model, str(ruling))
    if not check:
        return report
    runnable = [model for model in models if rulings[model.seed].verdict != "does not run"]
    checker = Checker(AnalysisOptions(), [rule for rule in load_rules() if rule.on_by_default])
    for model in runnable:
        _compare_check(report, checker, original, model, rulings[model.seed])
    for mode in fix_modes:
        _compare_fixes(report, mode, _fresh_copy(runnable, folder / mode), runnable, rulings, referee)
    return report


def _fresh_copy(models, folder):
    shutil.rmtree(folder, ignore_errors=True)
    write_models(models, folder)
    # Its own project, so that no configuration further up applies.
    (folder / "pyproject.toml").write_text("[tool.fxlint]\n")
    return folder


def _compare_check(report, checker, folder, model, ruling):
    try:
        results = [checker.check(path) for path in model.paths(folder)]
        crashes = [trace for result in results for _, trace in result.crashes]
    except Exception:
        crashes = [traceback.format_exc()]
    if crashes:
        report.disagree("internal error", model, " | ".join(map(str.strip, crashes[0].strip().splitlines()[-4:])))
        return
    findings = {
        f"{finding.code} {finding.span.path.name}:{finding.span.start.row}": None
        for result in results
        for finding in result.findings
    }
    if findings and ruling.verdict == "ok":
        report.disagree("false alarm", model, ", ".join(findings))
    elif not findings and ruling.verdict != "ok":
        report.disagree("miss", model, str(ruling))
    _compare_lookups(report, model, ruling, [lookup for result in results for lookup in result.lookups])


def _predicted(model, name, lookups):
    """The class of the worst verdict that fxlint gives the lookup, and its reason."""
    matches = [lookup for lookup in lookups if (lookup.model, lookup.name) == (model.root, name)] or [
        lookup for lookup in lookups if (lookup.model, f"model.{lookup.name}") == (model.inner, name)
    ]
    if not matches:
        return "unknown", f"not among {[f'{lookup.model}.{lookup.name}' for lookup in lookups]}"
    worst = max(matches, key=lambda lookup: list(Verdict).index(lookup.verdict))
    return VERDICT_CLASSES[worst.verdict], worst.reason


def _compare_lookups(report, model, ruling, lookups):
    """A real failure belongs to the whole model: any lookup may take the blame for it, and one must."""
    predictions = {name: _predicted(model, name, lookups) for name in ruling.pipelined}
    is_unexplained = ruling.failure and not any(kind in ("broken", "unknown") for kind, _ in predictions.values())
    for name, (predicted, reason) in predictions.items():
        report.counts["lookups"] += 1
        real = "pipelined" if ruling.pipelined[name] else "not pipelined"
        if predicted == "unknown":
            report.counts["lookups unknown"] += 1
            report.unknowns.append(Disagreement("unknown", model, f"{name}: {reason}"))
            continue
        if is_unexplained or (ruling.failure and predicted == "broken"):
            real = "broken"
        elif ruling.failure == "trace error":
            continue  # Tracing stopped before anything was decided for this lookup.
        if predicted != real:
            report.counts["lookups wrong"] += 1
            detail = f"{name}: {reason or predicted}; the model is {ruling}"
            report.disagree(f"wrong verdict: said {predicted}, is {real}", model, detail)


def _run_fxlint(folder, options):
    """The codes of the findings that remain, by model name."""
    entry_point = "import sys; from fxlint.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", entry_point, *options, "--no-cache", "--output-format", "json", "."]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    try:
        findings = json.loads(done.stdout)
    except ValueError:
        raise FxlintError(f"fxlint {' '.join(options)} exited with {done.returncode}:\n{done.stderr}") from None
    remaining = {}
    for finding in findings:
        top = (folder / Path(finding["filename"])).resolve().relative_to(folder.resolve()).parts[0]
        remaining.setdefault(top.removesuffix(".py"), []).append(finding["code"])
    return remaining


def _read(model, folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in model.paths(folder)}


def _compare_fixes(report, mode, folder, models, rulings, referee):
    remaining = _run_fxlint(folder, FIX_MODES[mode])
    rewritten = {model.seed: _read(model, folder) for model in models}
    for model in models:
        before, codes = rulings[model.seed], remaining.get(model.name, [])
        if rewritten[model.seed] == model.files:
            continue
        after = referee.judge(folder, model)
        report.counts[f"{mode} fixes: rewritten"] += 1
        if fault := _fault_of_fix(before, after, codes):
            report.disagree(f"wrong {mode} fix: {fault}", model, f"{before} -> {after}; remaining {codes}")
        elif after.verdict == "ok" and codes:
            report.disagree(f"false alarm after {mode} fixes", model, ", ".join(codes))
        elif after.verdict == "ok" and before.verdict != "ok":
            report.counts[f"{mode} fixes: fully repaired"] += 1
    _run_fxlint(folder, FIX_MODES[mode])
    for model in models:
        if _read(model, folder) != rewritten[model.seed]:
            report.disagree(f"wrong {mode} fix: a second run changes it", model, "")


def _fault_of_fix(before, after, remaining_codes):
    if after.verdict == "does not run":
        return "it no longer runs"
    if changes := after.eager_changes(before):
        return f"{' and '.join(changes)} changed"
    if after.is_worse_than(before):
        return "the verdict got worse"
    if not remaining_codes and after.verdict != "ok":
        return "the findings are gone but the defect is not"
    return None
