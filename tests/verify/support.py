"""Runs fxlint on small projects that the tests write."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from textwrap import dedent

import pytest

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="torch is not installed")
needs_torchrec = pytest.mark.skipif(not find_spec("torchrec"), reason="TorchRec is not installed")


def write_project(folder, files, config=""):
    for name, text in {"pyproject.toml": "[tool.fxlint.verify]\n" + dedent(config), **files}.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text))
    return folder


def edited(source, *replacements):
    """The source with each pair of arguments applied as a replacement, which has to match."""
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in source, old
        source = source.replace(old, new)
    return source


def fxlint(folder, *arguments, env=None):
    command = [sys.executable, "-m", "fxlint", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, env={**os.environ, **(env or {})})


class Verification:
    """A run of `fxlint verify`, with its JSON."""

    def __init__(self, folder, *arguments, device="cpu", env=None):
        done = fxlint(folder, "verify", "--output-format", "json", "--device", device, *arguments, env=env)
        assert done.returncode in (0, 1), done.stderr
        self.exit_code, self.stderr, self.models = done.returncode, done.stderr, json.loads(done.stdout)

    def __getitem__(self, name):
        """The one model in the file of that stem, or of that name."""
        by_file = [model for model in self.models if os.path.basename(model["filename"]) == f"{name}.py"]
        (model,) = by_file or [model for model in self.models if model["model"] == name]
        return model


def checks(model):
    return {check["name"]: check for check in model["checks"]}


def failed_checks(model):
    return [check["name"] for check in model["checks"] if check["status"] == "failed"]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except FileNotFoundError:
        return False


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def compare_versions(folder, versions, *arguments, shared=None, device="cpu"):
    """Verify one file for each entry of `versions`, a pair of its source before and after."""
    for index, side in enumerate(("before", "after")):
        files = {f"{name}.py": sources[index] for name, sources in versions.items()}
        write_project(folder / side, {**files, **(shared or {})})
    return Verification(folder / "after", "--against", folder / "before", *arguments, device=device)
