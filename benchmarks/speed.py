"""Time the fxlint on PATH beside TorchFix, Fixit, flake8 and ruff, and print the results as Markdown.

    python benchmarks/speed.py                       every case and tool
    python benchmarks/speed.py --tools fxlint ruff   fxlint's rows; a target that needs another tool is left open
    python benchmarks/speed.py --cases one-file --packages timm
    python benchmarks/speed.py --cases codebase --packages kornia --clones ../torchrec

Exits with 1 if a target is missed, and with 2 if a tool fails.
"""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from speed_measure import Command, Measurement, ToolFailedError, measure
from speed_workspace import PACKAGE_VERSIONS, TOOL_VERSIONS, Workspace, count_lines

TOOLS = ("fxlint", *TOOL_VERSIONS)
COLD_OPTIONS = {
    "fxlint": ["--no-cache"],
    "torchfix": [],
    "fixit": ["lint"],
    "flake8": ["--isolated"],
    "ruff": ["check", "--isolated", "--no-cache"],
}
TIMES_LESS_CPU_THAN_TORCHFIX = {"torchrec": 30, "timm": 15}
FILE_WITHOUT_MODEL = {"torchrec": "torchrec/streamable.py", "timm": "timm/utils/misc.py"}
MODEL_FILE_LINES = 1000
COPIES = 10
MAX_MEGABYTES = 500


class Row(NamedTuple):
    case: str
    target: str
    measured: str
    is_met: bool | None
    """None when a tool that the target needs was not run."""


class Bench:
    """Runs each tool on each input once, however many rows use the result."""

    def __init__(self, workspace: Workspace, tools: Sequence[str], fxlint: str, repeat: int) -> None:
        self.workspace = workspace
        self.tools = tools
        self.fxlint = fxlint
        self.repeat = repeat
        self.results: dict[tuple[str, str], Measurement] = {}

    def cold(self, tool: str, folder: Path, target: str = ".") -> Measurement | None:
        if tool not in self.tools:
            return None
        executable = self.fxlint if tool == "fxlint" else str(self.workspace.tool(tool))
        label = f"{folder.name if target == '.' else target} ({count_lines(folder / target):,} lines)"
        # Fixit adds 2 to its status when a rule fails on a file, and goes on.
        statuses = (0, 1, 2, 3) if tool == "fixit" else (0, 1)
        return self.record(label, tool, Command([executable, *COLD_OPTIONS[tool], target], folder, statuses))

    def record(self, label: str, tool: str, command: Command, repeat: int | None = None) -> Measurement:
        if (label, tool) not in self.results:
            print(f"running {tool} on {label}", file=sys.stderr)
            run = measure(command, repeat or self.repeat)
            if run.tracebacks and tool == "fxlint":
                raise ToolFailedError(f"fxlint crashed on {label}:\n{run.errors[-2000:]}")
            self.results[label, tool] = run
        return self.results[label, tool]


def against(ours: Measurement | None, theirs: Measurement | None, clock: str, factor: float) -> tuple[str, bool | None]:
    """Whether `ours` is at least `factor` times faster on the clock, which is `cpu` or `wall`."""
    if ours is None:
        return "fxlint was not run", None
    our_time = getattr(ours, clock)
    if theirs is None:
        return f"{our_time:.2f} s", None
    their_time = getattr(theirs, clock)
    ratio = their_time / our_time
    return f"{our_time:.2f} s against {their_time:.2f} s: {ratio:.2f} times as fast", ratio >= factor


def cold(bench: Bench, package: str) -> Iterator[Row]:
    runs = {tool: bench.cold(tool, bench.workspace.project(package)) for tool in TOOLS}
    case, factor = f"Cold, {package} {PACKAGE_VERSIONS[package]}", TIMES_LESS_CPU_THAN_TORCHFIX[package]
    yield Row(case, f"{factor} times less CPU than TorchFix", *against(runs["fxlint"], runs["torchfix"], "cpu", factor))
    if package == "timm":
        yield Row(case, "Less CPU than flake8", *against(runs["fxlint"], runs["flake8"], "cpu", 1))


def unchanged(bench: Bench, package: str) -> Iterator[Row]:
    folder, warm = bench.workspace.project(package), None
    if "fxlint" in bench.tools:
        with tempfile.TemporaryDirectory() as cache:
            command = Command([bench.fxlint, "--cache-dir", cache, "."], folder)
            bench.record(f"{folder.name}, filling the cache", "fxlint", command, repeat=1)
            warm = bench.record(f"{folder.name}, nothing changed", "fxlint", command)
    target = "Wall time no more than ruff's without its cache"
    yield Row(f"Nothing changed, {package}", target, *against(warm, bench.cold("ruff", folder), "wall", 1))


def one_file(bench: Bench, package: str) -> Iterator[Row]:
    folder = bench.workspace.project(package)
    models = [
        path for path in sorted((folder / package / "models").glob("*.py")) if b"def forward" in path.read_bytes()
    ]
    path = min(models, key=lambda model: abs(count_lines(model) - MODEL_FILE_LINES))
    name = path.relative_to(folder).as_posix()
    runs = {tool: bench.cold(tool, folder, name) for tool in TOOLS}
    case = f"One model file, cold: {name} ({count_lines(path):,} lines)"
    yield Row(case, "A third of TorchFix's wall time", *against(runs["fxlint"], runs["torchfix"], "wall", 3))


def imports(bench: Bench, package: str) -> Iterator[Row]:
    if "fxlint" not in bench.tools:
        return
    folder, name = bench.workspace.project(package), FILE_WITHOUT_MODEL[package]
    for case, arguments in ((f"No model: {name}", ["--no-cache", name]), ("`--version`", ["--version"])):
        command = Command([bench.fxlint, *arguments], folder)
        wall = bench.record(case, "fxlint", command).wall
        # Workers inherit the variable, so their imports are listed too.
        log = measure(command._replace(environment={"PYTHONPROFILEIMPORTTIME": "1"}), repeat=1).errors
        imported = set(re.findall(r"^import time:.*\| +(\w+)", log, re.MULTILINE))
        if "fxlint" not in imported:
            raise ToolFailedError(f"{bench.fxlint} did not list its imports")
        verdict = "imported" if "libcst" in imported else "not imported"
        yield Row(case, "LibCST is not imported", f"{verdict}; {wall:.2f} s", "libcst" not in imported)


def scaling(bench: Bench, package: str) -> Iterator[Row]:
    one, ten = (bench.cold("fxlint", bench.workspace.copies(package, count)) for count in (1, COPIES))
    if one and ten:
        case, cpu, wall = f"Ten times the code, {package}", ten.cpu / one.cpu, ten.wall / one.wall
        measured = f"{cpu:.1f} times the CPU, {wall:.1f} times the wall time"
        yield Row(case, "At most 11 times the time", measured, max(cpu, wall) <= 11)
        yield memory_row(case, ten)


def memory_row(case: str, run: Measurement) -> Row:
    return Row(
        case, f"Under {MAX_MEGABYTES} MB a process", f"{run.peak_megabytes:.0f} MB", run.peak_megabytes < MAX_MEGABYTES
    )


def codebase(bench: Bench, source: str | Path) -> Iterator[Row]:
    """A whole run on a package or a clone, which counts only if nothing in it went unchecked."""
    if "fxlint" not in bench.tools:
        return
    folder = source if isinstance(source, Path) else bench.workspace.project(source)
    case = f"Whole codebase, {folder.name}"
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        options = ["--no-cache", "--output-format", "json", "--output-file", str(report)]
        run = bench.record(case, "fxlint", Command([bench.fxlint, *options, "."], folder))
        codes = [finding["code"] for finding in json.loads(report.read_bytes())]
    refused = sum(code.startswith("FX0") for code in codes)
    yield Row(case, "Less CPU than flake8", *against(run, bench.cold("flake8", folder), "cpu", 1))
    yield memory_row(case, run)
    yield Row(case, "Nothing refused", f"{refused} of {len(codes)} findings", not refused)


CASES: dict[str, Callable[[Bench, str], Iterator[Row]]] = {
    "cold": cold,
    "unchanged": unchanged,
    "one-file": one_file,
    "imports": imports,
    "scaling": scaling,
    "codebase": codebase,
}


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print()


def describe_hardware() -> str:
    cpu_info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return f"{model[1] if model else platform.machine()}, {cores} cores, {memory:.0f} GiB, {platform.system()}"


def print_report(bench: Bench, rows: Sequence[Row]) -> None:
    answers = {True: "yes", False: "**no**", None: "not compared"}
    print_table(["Case", "Target", "Measured", "Met"], [[*row[:3], answers[row.is_met]] for row in rows])
    print_table(
        ["Input", "Tool", "CPU s", "Wall s", "Peak MB a process", "Runs"],
        [
            [label, tool, f"{run.cpu:.2f}", f"{run.wall:.2f}", f"{run.peak_megabytes:.0f}", str(run.runs)]
            for (label, tool), run in bench.results.items()
        ],
    )
    for (label, tool), run in bench.results.items():
        if run.tracebacks:
            print(f"Note: {tool} printed {run.tracebacks} tracebacks on {label}, so it did not check everything.")
    used = {tool for _, tool in bench.results}
    versions = [f"{tool} {version}" for tool, version in TOOL_VERSIONS.items() if tool in used]
    if "fxlint" in used:
        versions.insert(0, subprocess.check_output([bench.fxlint, "--version"], text=True).strip())
    print("Times are medians, and CPU time includes child processes. Every tool has its default rules and jobs.")
    print(f"Versions: {', '.join(versions)}, Python {platform.python_version()}.")
    print(f"Hardware: {describe_hardware()}.")


def parse_arguments() -> argparse.Namespace:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fxlint-benchmark"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--packages", nargs="+", choices=PACKAGE_VERSIONS, default=list(PACKAGE_VERSIONS))
    parser.add_argument("--clones", nargs="+", type=Path, default=[], help="more folders for the codebase case")
    parser.add_argument("--repeat", type=int, default=5, help="runs of each command that takes under 20 s")
    parser.add_argument("--cache", type=Path, default=cache, help="holds the tools and packages (%(default)s)")
    options = parser.parse_args()
    if "fxlint" in options.tools and not shutil.which("fxlint"):
        parser.error("fxlint is not on PATH")
    return options


def main() -> int:
    options = parse_arguments()
    fxlint = os.path.abspath(shutil.which("fxlint") or "fxlint")
    bench = Bench(Workspace(options.cache.resolve()), options.tools, fxlint, options.repeat)
    rows: list[Row] = []
    has_failed = False
    for case in options.cases:
        # The other cases have targets for two of the packages only.
        in_depth = [package for package in options.packages if package in TIMES_LESS_CPU_THAN_TORCHFIX]
        for package in [*options.packages, *map(Path.resolve, options.clones)] if case == "codebase" else in_depth:
            # One failure must not cost the many minutes that the other rows took.
            try:
                rows += [row for row in CASES[case](bench, package) if row not in rows]
            except (ToolFailedError, subprocess.CalledProcessError) as error:
                print(f"error: {error}", file=sys.stderr)
                rows.append(Row(f"{case}, {package}", "", "a tool failed", False))
                has_failed = True
    print_report(bench, rows)
    return 2 if has_failed else int(any(row.is_met is False for row in rows))


if __name__ == "__main__":
    sys.exit(main())
