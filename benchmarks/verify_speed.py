"""Times `fxlint verify --against` on ten small models, each with a rewrite that has to pass every check.

python benchmarks/verify_speed.py [--runs N]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

MODELS = 10
TARGET_SECONDS = 30

DENSE = """\
import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(16, {width}), nn.BatchNorm1d({width}), nn.ReLU(), nn.Linear({width}, 4))

    def forward(self, x):
        return self.layers(x.view({rows}, -1))


def build():
    return Model()


def inputs(batch_size):
    return (torch.randn(batch_size, 4, 4),)
"""

SPARSE = """\
import torch
from torch import nn
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, KeyedJaggedTensor


@torch.fx.wrap
def fold(ids):
    return KeyedJaggedTensor(ids.keys(), ids.values() % 50, lengths=ids.lengths())


class Fold(nn.Module):
    def forward(self, ids):
        return fold(ids)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.fold = Fold()
        self.tables = EmbeddingBagCollection([EmbeddingBagConfig(50, {width}, name="goods", feature_names=["item"])])
        self.head = nn.Linear({width}, 1)

    def forward(self, ids):
        logits = self.head(self.tables({fold}(ids)).values())
        return logits.square().mean(), logits


def build():
    return Model()


def inputs(batch_size):
    return (KeyedJaggedTensor(["item"], torch.randint(999, (2 * batch_size,)), lengths=torch.full((batch_size,), 2)),)
"""

_SIDES = {"before": {"rows": "len(x)", "fold": "fold"}, "after": {"rows": "x.size(0)", "fold": "self.fold"}}


def time_verification(template: str) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        for side, code in _SIDES.items():
            Path(scratch, side).mkdir()
            for index in range(MODELS):
                Path(scratch, side, f"model_{index}.py").write_text(template.format(width=8 + 4 * index, **code))
        command = [
            sys.executable,
            "-m",
            "fxlint",
            "verify",
            "--against=../before",
            "--device=cpu",
            "--output-format=json",
        ]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=Path(scratch, "after"), capture_output=True, text=True)
        seconds = time.perf_counter() - start
    if done.returncode or [model["status"] for model in json.loads(done.stdout)] != ["passed"] * MODELS:
        sys.exit(f"verification did not pass:\n{done.stdout}{done.stderr}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    templates = {"torch.fx": DENSE, **({"TorchRec": SPARSE} if find_spec("torchrec") else {})}
    medians = []
    for name, template in templates.items():
        times = [time_verification(template) for _ in range(runs)]
        medians.append(statistics.median(times))
        print(f"{MODELS} {name} models: median {medians[-1]:.1f} s, from {min(times):.1f} to {max(times):.1f} s")
    if max(medians) >= TARGET_SECONDS:
        sys.exit(f"over the target of {TARGET_SECONDS} s")


if __name__ == "__main__":
    main()
