"""Prints the cards and the versions, and fails if there is no card."""

import platform
import sys
from importlib.metadata import distributions


def _versions():
    return {each.name.lower().replace("_", "-"): each.version for each in distributions()}


def why_torchrec_is_left_out():
    versions = _versions()
    if "torchrec" not in versions:
        return "TorchRec is not installed"
    if "fbgemm-gpu-cpu" in versions and "fbgemm-gpu" not in versions:
        return "this interpreter has FBGEMM's CPU build, which has no CUDA kernels"
    return ""


def describe():
    import torch

    versions = _versions()
    print(f"Python {platform.python_version()}, torch {torch.__version__}, CUDA {torch.version.cuda}")
    print(", ".join(f"{name} {versions.get(name, 'missing')}" for name in ("torchrec", "fbgemm-gpu", "libcst")))
    if not torch.cuda.is_available():
        sys.exit("torch finds no GPU, so nothing was checked.")
    for index in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(index)
        print(f"cuda:{index}: {card.name}, {card.total_memory / 2**30:.0f} GiB")
    if reason := why_torchrec_is_left_out():
        print(f"What needs TorchRec is left out, since {reason}.")
    else:
        import torchrec  # noqa: F401 - its error says more here than in every test


if __name__ == "__main__":
    sys.exit(why_torchrec_is_left_out() or 0) if sys.argv[1:] == ["torchrec"] else describe()
