"""Writes small projects, and checks or fixes them through the command."""

import json
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

IMPORTS = """\
import torch
from torch import nn
from torchrec import EmbeddingBagCollection
"""
WRAPPED = """
@torch.fx.wrap
def remap(kjt):
    return kjt.permute([1, 0])
"""
POSTPROC = """
class Swap(nn.Module):
    def forward(self, kjt, extras=None):
        return kjt.permute([1, 0])
"""


def write(root, files):
    """Each value is a text, or several that are joined. Python files that hold code get the usual imports."""
    for name, parts in {"pyproject.toml": "[project]\nname = 'shop'\n", **files}.items():
        text = "\n".join(map(dedent, [parts] if isinstance(parts, str) else parts))
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(IMPORTS + text if "def " in text else text)


def run(root, *arguments):
    return subprocess.run([sys.executable, "-m", "fxlint", *arguments], cwd=root, capture_output=True, text=True)


def findings(root, *arguments):
    done = run(root, "--no-cache", "--output-format", "json", *arguments)
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)


def found(root, *arguments):
    """The code and file of each finding."""
    return [(each["code"], Path(each["filename"]).name) for each in findings(root, *arguments)]


def verdicts(root, target, *arguments):
    models = json.loads(run(root, "explain", target, "--output-format", "json", *arguments).stdout)
    return {f"{model['model']}.{each['name']}": each["verdict"] for model in models for each in model["lookups"]}
