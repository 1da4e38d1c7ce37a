"""Prints the cards and the versions, and fails if there is no card or TorchRec cannot use it."""

import platform
import sys
from importlib.metadata import distributions

import torch

versions = {each.name.lower().replace("_", "-"): each.version for each in distributions()}
print(f"Python {platform.python_version()}, torch {torch.__version__}, CUDA {torch.version.cuda}")
print(", ".join(f"{name} {versions.get(name, 'missing')}" for name in ("torchrec", "fbgemm-gpu", "libcst")))
if not torch.cuda.is_available():
    sys.exit("torch finds no GPU, so nothing was checked.")
for index in range(torch.cuda.device_count()):
    card = torch.cuda.get_device_properties(index)
    print(f"cuda:{index}: {card.name}, {card.total_memory / 2**30:.0f} GiB")
if "fbgemm-gpu-cpu" in versions and "fbgemm-gpu" not in versions:
    sys.exit("This interpreter has FBGEMM's CPU build, which has no CUDA kernels. Set PYTHON to one with fbgemm-gpu.")
