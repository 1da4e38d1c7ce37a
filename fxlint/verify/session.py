"""One run of verification: its workers, and the order in which models are taken."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from fxlint.config import Settings, load_settings
from fxlint.errors import UsageError
from fxlint.source.discovery import project_files
from fxlint.source.limits import usable_cores
from fxlint.verify.imports import ImportGraph
from fxlint.verify.interpreter import find_interpreter
from fxlint.verify.model_run import ModelRun, Version
from fxlint.verify.modules import import_location
from fxlint.verify.options import VerifyOptions
from fxlint.verify.progress import Progress
from fxlint.verify.protocol import Conditions, Origin, Outcome, Project, Recipe
from fxlint.verify.recipes import Tiers
from fxlint.verify.results import ModelReport
from fxlint.verify.static import StaticView
from fxlint.verify.suite import Suite
from fxlint.verify.trainer import Trainer
from fxlint.verify.workers import Overlay, Workers

Verify = Callable[[Recipe], ModelReport | None]

_MOST_WORKERS = 8


def settings_for(path: Path, settings: Settings) -> Settings:
    """The settings of the project that holds a file or folder, which need not be that of the working folder."""
    path = Path(os.path.abspath(path))
    nearest = settings.nearest(path if path.is_dir() else path.parent)
    if path.is_relative_to(nearest.root) or nearest.verify:
        return nearest
    return Settings(load_settings(path, isolated=True).root, nearest.layers, nearest.nearest, nearest.trusts_packs)


def import_graph(settings: Settings, files: Collection[str]) -> ImportGraph:
    """Of the project, and of the packages outside it that `files` belong to."""
    root = os.path.realpath(settings.root)
    outside = {import_location(file, root)[0] for file in files if not file.startswith(os.path.join(root, ""))}
    found = (os.path.realpath(path) for folder in (root, *outside) for path in project_files(Path(folder)))
    source_roots = tuple(Path(os.path.realpath(each)) for each in settings.analysis.source_roots)
    return ImportGraph(Path(root), source_roots, [*found, *files])


def open_workers(settings: Settings, options: VerifyOptions, tiers: Tiers, graph: ImportGraph) -> Workers:
    root = os.path.realpath(settings.root)
    files = sorted({recipe.file for tier in tiers for recipe in tier if os.path.isfile(recipe.file)})
    # A plain script's folder is put on the path by the job that imports it, to keep it from the others.
    locations = [import_location(file, root) for file in files]
    roots = [folder for folder, name in locations if "." in name or not folder.startswith(root)]
    roots += [*map(os.path.realpath, settings.analysis.source_roots), root, os.path.join(root, "src")]
    project = Project(root, tuple(folder for folder in dict.fromkeys(roots) if os.path.isdir(folder)))
    return Workers(find_interpreter(settings), project, options, partial(_mention, graph.reachable_from(files)))


def _mention(files: Iterable[str], word: str) -> bool:
    return any(os.access(file, os.R_OK) and word.encode() in Path(file).read_bytes() for file in files)


class Session:
    def __init__(self, settings: Settings, workers: Workers, progress: Progress) -> None:
        self.workers = workers
        self._settings = settings
        self._progress = progress
        conditions = workers.options.conditions
        if conditions.pipeline != Conditions().pipeline or conditions.pipeline_options:
            self._try_pipeline()
        progress.announce_device(workers.device, workers.device_name, conditions.device == "auto")
        if workers.gpu_problem:
            progress.warn(f"the GPU cannot be used, so models run on the CPU: {workers.gpu_problem}.")

    def _try_pipeline(self) -> None:
        """Some pipelines need a GPU, and would fail on every model."""
        module = "fxlint.verify.worker.plain_model"
        run = ModelRun(
            Recipe("factory", "", "", f"{module}:PlainModel", f"{module}:inputs"), self.workers, self.version({})
        )
        for job in ("run", "pipeline"):
            for check in (run.original(job) or Outcome()).checks:
                if check.status == "failed" or (check.status == "skipped" and check.name != "training"):
                    name, device = self.workers.options.conditions.pipeline, self.workers.device
                    raise UsageError(f"`{name}` does not run even a plain model on {device}: {check.detail}.")

    def version(self, overlay: Overlay) -> Version:
        return Version(overlay, StaticView(self._settings, self.workers.project, overlay))

    def commands(self, original: Version, changed: Collection[str]) -> dict[Origin, Suite | Trainer]:
        """The user's own, by the origin of their recipes."""
        commands: dict[Origin, Suite | Trainer] = {}
        if self.workers.options.test_command:
            commands["tests"] = Suite(self.workers, original, changed)
        if self.workers.options.run:
            commands["run"] = Trainer(self.workers, original, changed)
        return commands

    def run_tiers(self, tiers: Tiers, verify: Verify) -> list[ModelReport]:
        reports: list[ModelReport] = []
        for tier in tiers:
            covered = _covered_classes(reports)
            # What is in the way of a file's factory would be in the way of its classes too.
            broken = {r.recipe.file for r in reports if r.recipe.origin == "factory" and not r.classes}
            tier = [recipe for recipe in tier if not (recipe.origin == "inferred" and recipe.file in broken)]
            reports += self.run([recipe for recipe in tier if not _is_covered(recipe, covered)], verify)
        return _without_redundant_skips(reports)

    def run(self, recipes: Sequence[Recipe], verify: Verify, quietly: bool = False) -> list[ModelReport]:
        def verify_and_tell(recipe: Recipe) -> ModelReport | None:
            report = verify(recipe)
            if not quietly:
                self._progress.finish(report)
            return report

        if not quietly:
            self._progress.expect(len(recipes))
        with ThreadPoolExecutor(self._parallel_models()) as pool:
            try:
                return [report for report in pool.map(verify_and_tell, recipes) if report]
            except BaseException:
                self._progress.silence()
                self.workers.interrupt()
                pool.shutdown(cancel_futures=True)
                raise

    def _parallel_models(self) -> int:
        """A GPU takes one model at a time, so that step times and memory are that model's own."""
        options = self.workers.options
        default = min(_MOST_WORKERS, max(1, usable_cores() // options.conditions.world_size))
        return options.workers or (default if self.workers.device == "cpu" else 1)


def _covered_classes(reports: Sequence[ModelReport]) -> set[tuple[str, str]]:
    """A factory speaks for its parts even when it is skipped."""
    speaking = (report for report in reports if report.status != "skipped" or report.recipe.origin == "factory")
    return {cls for report in speaking for cls in report.classes}


def _is_covered(recipe: Recipe, covered: Collection[tuple[str, str]]) -> bool:
    return recipe.origin != "factory" and (recipe.file, recipe.name) in covered


def _without_redundant_skips(reports: Sequence[ModelReport]) -> list[ModelReport]:
    """A class that was run in some way is not also listed as skipped, and no other is listed twice."""
    covered = _covered_classes(reports)
    skips: dict[object, ModelReport] = {}
    for report in reports:
        recipe = report.recipe
        if report.status == "skipped" and not _is_covered(recipe, covered):
            key = recipe if recipe.origin == "factory" else (recipe.file, recipe.name)
            if key not in skips or skips[key].recipe.origin == "inferred":
                skips[key] = report
    kept = [*(report for report in reports if report.status != "skipped"), *skips.values()]
    return sorted(kept, key=lambda report: (report.recipe.file, report.name))
