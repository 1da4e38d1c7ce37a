"""Chooses where models run. Workers only see the GPUs that they use, since TorchRec plans from `cuda:0`."""

from collections.abc import Mapping

from fxlint.errors import UsageError


def chosen_device(wanted: str, ranks: int, gpus: int) -> str:
    """`ranks` are those on this machine. Raises UsageError."""
    if wanted == "cpu" or (wanted == "auto" and gpus < ranks):
        return "cpu"
    if not gpus:
        raise UsageError(f"`--device {wanted}` needs a GPU, and the project's torch finds none.")
    first = int(wanted.partition(":")[2] or 0)
    if first + ranks > gpus:
        needs = f"{ranks} ranks from cuda:{first} need {first + ranks} GPUs" if ranks > 1 else f"{wanted} is missing"
        raise UsageError(f"{needs}: torch finds {gpus}. Use `--device cpu` to run on the CPU.")
    return f"cuda:{first}"


def visible_from(device: str, gpus: int, environment: Mapping[str, str]) -> dict[str, str]:
    """The variable that makes a device the first. The user's own may list numbers or UUIDs."""
    first, own = int(device.partition(":")[2] or 0), environment.get("CUDA_VISIBLE_DEVICES")
    names = own.split(",") if own else list(map(str, range(gpus)))
    return {"CUDA_VISIBLE_DEVICES": ",".join(names[first:])} if first else {}
