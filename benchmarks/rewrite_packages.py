"""Measures what `fxlint --fix --unsafe-fixes` does to two published packages of models.

Each model is built small, with random weights, and run on batches of 2 and 3, in train and in eval mode.

- It is *unchanged* if the rewritten class loads the old weights and gives bit-identical outputs and gradients.
- It *traces* if, in each mode, `torch.fx.symbolic_trace` succeeds and the graph gives the eager outputs and
  gradients under the same seeds. The first argument of `forward` is traced; optional ones are `concrete_args`.

Needs torch, einops and ruff. Exits 1 if a model changed, a second run changed a file, or a name became undefined.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

WHEELS = {"vit_pytorch": "vit-pytorch==1.26.11", "torch_rechub": "torch-rechub==0.9.0"}
# What torch-rechub imports, short of numpy, which has to stay the one beside torch.
DEPENDENCIES = "pandas python-dateutil six scikit-learn scipy joblib threadpoolctl narwhals tqdm".split()  # noqa: SIM905

Results = dict[str, dict[str, str | None] | None]


def pip(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet", *arguments], check=True)


def original(cache: Path, package: str) -> Path:
    """A project that holds the Python files of the pinned wheel."""
    folder = cache / WHEELS[package].replace("==", "-")
    if not (folder / "pyproject.toml").exists():
        with tempfile.TemporaryDirectory() as downloads:
            pip("download", "--no-deps", "--only-binary=:all:", "--dest", downloads, WHEELS[package])
            with zipfile.ZipFile(next(Path(downloads).glob("*.whl"))) as wheel:
                wheel.extractall(folder, [name for name in wheel.namelist() if name.endswith(".py")])
        (folder / "pyproject.toml").write_text(f'[project]\nname = "{package}"\nversion = "0"\n')
    return folder


def dependencies(cache: Path) -> Path:
    folder = cache / "dependencies"
    if not folder.exists():
        pip("install", "--no-deps", "--target", folder, *DEPENDENCIES)
    return folder


def sources(project: Path) -> dict[Path, bytes]:
    return {path.relative_to(project): path.read_bytes() for path in project.rglob("*.py")}


def fix(project: Path) -> None:
    command = [sys.executable, "-m", "fxlint", "--no-cache", "--fix", "--unsafe-fixes", "."]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(f"fxlint exited {done.returncode}: {done.stderr}")


def undefined_names(project: Path) -> set[tuple[str, str]]:
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select=F821", "--exit-zero"]
    printed = subprocess.run([*command, "--output-format=json", "."], cwd=project, capture_output=True, check=True)
    return {(Path(each["filename"]).name, each["message"]) for each in json.loads(printed.stdout)}


def run_models(side: str, project: Path, package: str, records: Path, cache: Path) -> Results:
    worker = Path(__file__).with_name("rewrite_worker.py")
    subprocess.run([sys.executable, worker, side, project, package, records, dependencies(cache)], check=True)
    results: Results = json.loads((records / f"{side}.json").read_text())
    return results


def measure(package: str, cache: Path, scratch: Path) -> bool:
    """Print the figures for a package. False if the rewrite did harm."""
    source, records = original(cache, package), scratch / f"{package}-records"
    rewritten = Path(shutil.copytree(source, scratch / package))
    records.mkdir()
    fix(rewritten)
    once = sources(rewritten)
    fix(rewritten)
    unstable = [path for path, content in sources(rewritten).items() if content != once[path]]
    undefined = undefined_names(rewritten) - undefined_names(source)

    found = run_models("original", source, package, records, cache)
    before = {name: result for name, result in found.items() if result}
    results = run_models("rewritten", rewritten, package, records, cache)
    after = {name: results.get(name) or {"changed": "it no longer imports", "trace": "not tried"} for name in before}
    changed = [name for name in before if after[name]["changed"]]
    failed = [name for name in before if before[name]["trace"]]
    failing = [name for name in before if after[name]["trace"]]
    repaired, regressed = set(failed) - set(failing), set(failing) - set(failed)

    print(f"{WHEELS[package]}: {len(before)} models built, of {len(found)} that import")
    print(f"  unchanged: {len(before) - len(changed)} of {len(before)}")
    print(f"  trace: {len(before) - len(failed)} before, {len(before) - len(failing)} after")
    print(f"  repaired: {len(repaired)} of {len(failed)} ({len(repaired) / max(len(failed), 1):.0%})")
    print(f"  files that a second run changed: {len(unstable)}; new undefined names: {len(undefined)}")
    for name in sorted(found.keys() - before.keys()):
        print(f"  not built: {name}")
    for name in failing:
        print(
            f"  {'CHANGED' if name in changed else 'fails'}: {name}: {after[name]['changed'] or after[name]['trace']}"
        )
    for harm in (*unstable, *undefined, *regressed):
        print(f"  HARM: {harm}")
    return not (changed or unstable or undefined or regressed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--package", choices=list(WHEELS), action="append", help="default: both")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "fxlint-rewrite")
    parser.add_argument("--keep", type=Path, help="a new folder that receives the rewritten packages")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (options.keep or Path(temporary)).resolve()
        outcomes = [measure(package, options.cache.resolve(), scratch) for package in options.package or WHEELS]
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
