"""Shards a model with TorchRec's DistributedModelParallel, keeping its weights."""

import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch._C._distributed_c10d import PrefixStore, TCPStore

from fxlint.verify.protocol import Job
from fxlint.verify.worker.values import Leaves, snapshot, torchrec_class


def _sharders() -> list[Any]:
    from torchrec.distributed.sharding_plan import get_default_sharders

    return list(get_default_sharders())


def find_lookups(model: nn.Module) -> dict[str, nn.Module]:
    """The outermost modules that TorchRec shards, by dotted name."""
    if "torchrec" not in sys.modules:
        return {}
    sharded_types = {sharder.module_type for sharder in _sharders()}
    return _outermost_modules(model, lambda module: type(module) in sharded_types)


def sharded_in(model: nn.Module) -> dict[str, nn.Module]:
    """Likewise, those that it has sharded."""
    sharded_class = torchrec_class("distributed.types", "ShardedModule")
    return _outermost_modules(model, lambda module: isinstance(module, sharded_class))


def _outermost_modules(model: nn.Module, is_wanted: Callable[[nn.Module], bool]) -> dict[str, nn.Module]:
    found: dict[str, nn.Module] = {}
    for name, module in model.named_modules():
        if is_wanted(module) and not any(name.startswith(f"{outer}.") or not outer for outer in found):
            found[name] = module
    return found


def has_managed_collisions(model: nn.Module) -> bool:
    collection = torchrec_class("modules.mc_modules", "ManagedCollisionCollection")
    return any(isinstance(module, collection) for module in model.modules())


def join_ranks(job: Job, device: torch.device) -> None:
    world_size = job.conditions.world_size
    backend = "nccl" if device.type == "cuda" else "gloo"
    if dist.is_initialized():  # by the factory
        dist.destroy_process_group()
    if launch := job.launch:
        is_host = job.rank == 0 and not launch.has_store
        store = PrefixStore(
            job.rendezvous, TCPStore(launch.host, launch.port, is_master=is_host, wait_for_workers=False)
        )
        dist.init_process_group(backend, store=store, rank=job.rank, world_size=world_size)
    else:
        dist.init_process_group(backend, f"file://{job.rendezvous}", rank=job.rank, world_size=world_size)
    os.environ["LOCAL_WORLD_SIZE"] = str(launch.local_size if launch else world_size)  # TorchRec reads it.


def shard(build: Callable[[], nn.Module], device: torch.device) -> Any:
    """By whole tables if possible: the planner would replicate small ones, and then no ids are exchanged."""
    try:
        return _shard(build(), device, whole_tables=True)
    except Exception:
        return _shard(build(), device, whole_tables=False)


def _shard(model: nn.Module, device: torch.device, whole_tables: bool) -> Any:
    from torchrec.distributed import DistributedModelParallel
    from torchrec.distributed.model_parallel import DefaultDataParallelWrapper

    weights = {key: value.clone() for key, value in model.state_dict().items() if isinstance(value, torch.Tensor)}
    sharded = DistributedModelParallel(
        model,
        device=device,
        plan=_plan(model, device, whole_tables),
        sharders=_sharders(),
        init_data_parallel=False,
        # Dense layers may branch on their data, which TorchRec's default of a static graph forbids.
        data_parallel_wrapper=DefaultDataParallelWrapper(static_graph=False, find_unused_parameters=True),
    )
    with torch.no_grad():
        for key, region, local in _local_tensors(sharded):
            if key in weights:
                local.copy_(weights[key][region])
    if dist.get_world_size() > 1:
        sharded.init_data_parallel()
    return sharded


def _plan(model: nn.Module, device: torch.device, whole_tables: bool) -> Any:
    from torchrec.distributed.planner import EmbeddingShardingPlanner, ParameterConstraints, Topology

    sharders, size = _sharders(), dist.get_world_size()
    by_type = {sharder.module_type: sharder for sharder in sharders}
    constraints = {
        table: ParameterConstraints(sharding_types=["table_wise"])
        for lookup in find_lookups(model).values()
        if "table_wise" in by_type[type(lookup)].sharding_types(device.type)
        for table in by_type[type(lookup)].shardable_parameters(lookup)
    }
    topology = Topology(
        world_size=size, local_world_size=int(os.environ["LOCAL_WORLD_SIZE"]), compute_device=device.type
    )
    planner = EmbeddingShardingPlanner(topology=topology, constraints=constraints if whole_tables else None)
    return planner.plan(model, sharders)


def _local_tensors(sharded: nn.Module) -> Iterator[tuple[str, tuple[slice, ...], torch.Tensor]]:
    """What this rank holds of each entry of the `state_dict`, and where in the whole tensor that lies."""
    for key, value in sharded.state_dict().items():
        if hasattr(value, "local_shards"):
            for part in value.local_shards():
                extent = zip(part.metadata.shard_offsets, part.metadata.shard_sizes, strict=True)
                yield key, tuple(slice(start, start + size) for start, size in extent), part.tensor
        elif isinstance(value, torch.Tensor):
            yield key, (), value


def local_weights(sharded: nn.Module, prefix: str) -> Leaves:
    return snapshot(
        {
            f"the weight {key.removeprefix(prefix)}" + "".join(f"[{s.start}:]" for s in region if s.start): local
            for key, region, local in _local_tensors(sharded)
        }
    )
