"""Runs a generated trainer under the real pipeline, on one CPU rank. The project has to be importable."""

import importlib
import pickle
import shutil

import torch
import torch.distributed as dist


def train(checkpoint, earlier=None):
    """All that the trainer observed, and last how it ended. So the place of an error tells its step."""
    if not dist.is_initialized():
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    checkpoint.unlink(missing_ok=True)
    if earlier:
        shutil.copy(earlier, checkpoint)
    main, seen = importlib.import_module("train").main, []
    torch.manual_seed(0)  # Sharding draws the tables afresh, from this generator.
    try:
        main(seen, checkpoint)
    except Exception as error:
        return [*seen, f"raised {type(error).__name__}"]
    return [*seen, "finished"]


def save_whole(saving, path):
    """As the project does, or as the job must have done whose file the project loads."""
    if saving.saves:
        train(path)
    else:
        torch.manual_seed(0)
        config = importlib.import_module("recdata").default_config()
        torch.save(importlib.import_module("network").Model(config), path)


def run_saved(saving, path):
    saved = pickle.loads(path.read_bytes()) if saving.is_plain_pickle else torch.load(path, weights_only=False)
    model = saved["model"] if isinstance(saved, dict) else saved
    return model(importlib.import_module("recdata").held_out())[1]


def stop_process_group():
    if dist.is_initialized():
        dist.destroy_process_group()
