"""Runs `fxlint --fix --unsafe-fixes` over copies of published packages, and checks that it leaves them whole.

Needs ruff beside fxlint. Exits 1 on an internal error, a file that no longer compiles, a new undefined name,
or a change on the second run. Nothing in the packages is imported.
"""

import json
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

WHEELS = (
    "torchrec==1.8.0",
    "timm==1.0.31",
    "monai==1.6.1",
    "torchvision==0.29.1",
    "vit-pytorch==1.26.11",
    "torch-rechub==0.9.0",
)
FIX = ("fxlint", "--no-cache", "--quiet", "--fix", "--unsafe-fixes")


def unpack(requirement: str, folder: Path) -> None:
    download = ("pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", str(folder), requirement)
    subprocess.run([sys.executable, "-m", *download], check=True, stderr=subprocess.DEVNULL)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder, [name for name in wheel.namelist() if name.endswith(".py")])
    (folder / "pyproject.toml").write_text("[tool.fxlint]\n")


def findings(folder: Path, *command: str) -> list[dict[str, Any]]:
    run = [sys.executable, "-m", *command, "--output-format", "json", "."]
    found: list[dict[str, Any]] = json.loads(subprocess.run(run, cwd=folder, stdout=subprocess.PIPE).stdout)
    return found


def undefined_names(folder: Path) -> Counter[tuple[str, str]]:
    found = findings(folder, "ruff", "check", "--isolated", "--no-cache", "--select", "F821")
    return Counter((each["filename"], each["message"]) for each in found)


def contents(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*.py")}


def compiles(source: bytes) -> bool:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            compile(source, "<fixed>", "exec")
        except SyntaxError:
            return False
    return True


def measure(folder: Path) -> tuple[int, int, int, list[str]]:
    """Lines, files changed, findings that remain, and faults."""
    before, undefined = contents(folder), undefined_names(folder)
    remaining = findings(folder, *FIX)
    after = contents(folder)
    changed = [path for path in before if after[path] != before[path]]
    faults = [f"{each['filename']}: {each['message']}" for each in remaining if each["code"] < "FX100"]
    faults += [f"{path} does not compile" for path in changed if not compiles(after[path])]
    faults += [f"{name}: {message}" for name, message in undefined_names(folder) - undefined]
    findings(folder, *FIX)
    faults += [f"a second run changed {path}" for path, data in contents(folder).items() if data != after[path]]
    return sum(data.count(b"\n") for data in before.values()), len(changed), len(remaining), faults


def main() -> None:
    print("| Package | Lines | Files changed | Findings left | Faults |\n|---|---|---|---|---|")
    all_faults = []
    for requirement in sys.argv[1:] or WHEELS:
        with tempfile.TemporaryDirectory() as scratch:
            unpack(requirement, Path(scratch))
            lines, changed, remaining, faults = measure(Path(scratch))
        print(f"| {requirement.replace('==', ' ')} | {lines:,} | {changed} | {remaining} | {len(faults)} |", flush=True)
        all_faults += faults
    print(*all_faults, sep="\n")
    sys.exit(bool(all_faults))


if __name__ == "__main__":
    main()
