"""`fxlint verify`: confirms the working tree, or compares it with an older version."""

import ast
import os
from collections.abc import Sequence
from pathlib import Path

from fxlint.config import Settings
from fxlint.config.inclusion import discover
from fxlint.verify.baseline import Baseline, read_baseline
from fxlint.verify.imports import parse_or_empty
from fxlint.verify.model_run import ModelRun, Version
from fxlint.verify.options import VerifyOptions
from fxlint.verify.progress import Progress
from fxlint.verify.protocol import Check, Place, Target
from fxlint.verify.results import ModelReport
from fxlint.verify.session import Session, import_graph, open_workers
from fxlint.verify.suite import Suite
from fxlint.verify.targets import find_targets


def verify_paths(
    paths: Sequence[Path], settings: Settings, options: VerifyOptions, against: str | None = None
) -> list[ModelReport]:
    """Raises UsageError."""
    progress = Progress()
    files = dict.fromkeys(os.path.realpath(path) for path in discover(paths, settings) if path.suffix == ".py")
    if against is not None and os.path.isdir(against):
        older = os.path.join(os.path.realpath(against), "")
        files = {file: None for file in files if not file.startswith(older)} or files
    graph = import_graph(settings, files)
    baseline = None if against is None else read_baseline(against, settings.root, files)
    # The subclasses and users of what has changed count too, where they need no guessing.
    users = graph.importers_of([file for file in files if baseline and file in baseline.overlay])
    tiers = find_targets({**files, **dict.fromkeys(sorted(users))}, graph, settings.root, options, progress.warn)
    tiers = [[each for each in tier if each.origin != "inferred" or each.file in files] for tier in tiers]
    with open_workers(settings, options, tiers, graph) as workers:
        session = Session(settings, workers, progress)
        current = session.version({})
        older_version = baseline and session.version(baseline.overlay)

        def verify(target: Target) -> ModelReport | None:
            if target.origin == "tests":
                suite = Suite(workers, baseline.overlay if baseline else {})
                return suite.compare(target, {}) if baseline else suite.confirm(target)
            if baseline and older_version:
                return _compare(target, session, baseline, older_version, current)
            return _confirm(target, session, current)

        reports = session.run_tiers(tiers, verify)
    unparsed = (_syntax_failure(file, workers.device) for file in files if not graph.tree(file).body)
    return [*filter(None, unparsed), *reports]


def exit_code(reports: Sequence[ModelReport], require_verified: bool) -> int:
    statuses = {report.status for report in reports}
    return int("failed" in statuses or "passed" not in statuses or (require_verified and "skipped" in statuses))


def _confirm(target: Target, session: Session, current: Version) -> ModelReport | None:
    run = ModelRun(target, session.workers, current)
    try:
        return run.confirm()
    finally:
        run.discard()


def _compare(
    target: Target, session: Session, baseline: Baseline, older: Version, current: Version
) -> ModelReport | None:
    run = ModelRun(target, session.workers, older)
    try:
        if not _is_new(target, run, baseline):
            return run.compare(current)
    finally:
        run.discard()
    if report := _confirm(target, session, current):
        report.note = "the model is new, so it was run but compared with nothing"
    return report


def _is_new(target: Target, run: ModelRun, baseline: Baseline) -> bool:
    if target.origin != "factory":
        old_source = baseline.overlay.get(target.file)
        old_names = old_source and {getattr(node, "name", "") for node in ast.walk(parse_or_empty(old_source))}
        is_missing = old_source is not None and target.name.rpartition(".")[2] not in (old_names or ())
        return target.file in baseline.added or is_missing
    first = run.original("run")
    if first is None or not first.classes:
        return target.file in baseline.added
    return all(file in baseline.added for file, _ in first.classes)


def _syntax_failure(file: str, device: str) -> ModelReport | None:
    """No model can be found in a file that does not parse, and that must not look like a pass."""
    try:
        ast.parse(Path(file).read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError) as error:
        place = Place(file, getattr(error, "lineno", None) or 1, "", "")
        check = Check(
            "parse", "failed", f"{type(error).__name__}: {getattr(error, 'msg', error)}", "error", place=place
        )
        return ModelReport(Target("inferred", file, Path(file).stem), device, [check])
    return None
