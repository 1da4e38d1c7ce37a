"""Runs models under the real DistributedModelParallel and TrainPipelineSparseDist, on the CPU.

A worker process: it reads one JSON line `[folder, module]` per model and answers with one JSON line.
"""

import importlib
import json
import logging
import os
import sys
import traceback
import warnings
from contextlib import contextmanager
from zlib import crc32

import torch
from torch.fx._symbolic_trace import _wrapped_fns_to_patch
from torchrec import EmbeddingBagCollection, EmbeddingCollection
from torchrec.distributed import DistributedModelParallel
from torchrec.distributed.embedding import EmbeddingCollectionSharder
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.sharding_plan import construct_module_sharding_plan, row_wise, table_wise
from torchrec.distributed.train_pipeline import TrainPipelineSparseDist
from torchrec.distributed.types import ShardingPlan

BATCH_SIZES = (3, 5, 2)
CPU = torch.device("cpu")
SHARDERS = {EmbeddingBagCollection: EmbeddingBagCollectionSharder(), EmbeddingCollection: EmbeddingCollectionSharder()}


@contextmanager
def imported(folder, name):
    """Import a model, then forget it: its rewritten copy has the same name, and fx.wrap is global."""
    wrapped = dict(_wrapped_fns_to_patch)
    sys.path.insert(0, folder)
    try:
        yield importlib.import_module(name)
    finally:
        sys.path.remove(folder)
        _wrapped_fns_to_patch.clear()
        _wrapped_fns_to_patch.update(wrapped)
        for loaded in [n for n in sys.modules if n.partition(".")[0] in ("batches", name.partition(".")[0])]:
            del sys.modules[loaded]


def noise(key, shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(crc32(key.encode()))) - 0.5


def build(source):
    """Weights depend on their names alone, so that a rewritten model gets the same ones."""
    model = source.build()
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            parameter.copy_(noise(name, parameter.shape))
    return model


def fresh_batches(source):
    """New objects each time, as some models change their batch."""
    batches = []
    for size in BATCH_SIZES:
        torch.default_generator.manual_seed(size)
        batches.append(source.inputs(size)[0])
    return batches


def predictions(model, source):
    with torch.no_grad():
        return [model.eval()(batch)[1] for batch in fresh_batches(source)]


def agree(got, want):
    pairs = zip(got, want, strict=True)
    return all(a.shape == b.shape and torch.allclose(a, b, rtol=1e-4, atol=1e-5) for a, b in pairs)


def eager_behaviour(model, source, outputs):
    """What a fix must preserve. Each gradient is kept as one random projection."""
    loss, training_output = model.train()(fresh_batches(source)[0])
    loss.backward()
    return {
        "state_dict keys": list(model.state_dict()),
        "parameter order": [name for name, _ in model.named_parameters()],
        "outputs": torch.cat([output.flatten() for output in (*outputs, training_output, loss)]).tolist(),
        "gradients": [
            0.0 if parameter.grad is None else float((parameter.grad * noise("gradient", parameter.shape)).sum())
            for parameter in model.parameters()
        ],
    }


def lookups_of(model):
    return {name: module for name, module in model.named_modules() if type(module) in SHARDERS}


def shard(model):
    """An explicit plan, because the planner would take most of the time."""
    weights = {key: value.clone() for key, value in model.state_dict().items()}
    plans = {}
    for name, lookup in lookups_of(model).items():
        sharder = SHARDERS[type(lookup)]
        # As the planner would place it. With the dense kernel, a sequence lookup on the CPU gives one row per bag.
        placement = row_wise(compute_kernel="fused") if type(lookup) is EmbeddingCollection else table_wise(rank=0)
        tables = dict.fromkeys(sharder.shardable_parameters(lookup), placement)
        plans[name] = construct_module_sharding_plan(lookup, tables, sharder, 1, 1, "cpu")
    sharded = DistributedModelParallel(
        model, device=CPU, plan=ShardingPlan(plans), sharders=list(SHARDERS.values()), init_data_parallel=False
    )
    with torch.no_grad():
        for key, value in sharded.state_dict().items():
            (value.local_shards()[0].tensor if hasattr(value, "local_shards") else value).copy_(weights[key])
    return sharded


def describe(error):
    return f"{type(error).__name__}: {error}".partition("\n")[0][:160]


def run_pipeline(source, want):
    """The kind of failure or None, its detail, and whether each lookup was pipelined."""
    model = build(source)
    names = list(lookups_of(model))
    sharded = shard(model).eval()
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0)
    pipeline = TrainPipelineSparseDist(sharded, optimizer, CPU, pipeline_postproc=True)
    batches = iter(fresh_batches(source))
    failure, detail = None, ""
    try:
        with torch.no_grad():
            if not agree([pipeline.progress(batches) for _ in want], want):
                failure = "wrong result"
    except Exception as error:
        is_tracing = any(frame.f_code.co_name == "trace" for frame, _ in traceback.walk_tb(error.__traceback__))
        failure, detail = "trace error" if is_tracing else "crash", describe(error)
    return failure, detail, {name: model.get_submodule(name) in pipeline._pipelined_modules for name in names}


def is_fragile(model, source, want):
    """Whether results change once a tool attaches a child to each of the model's own modules."""
    package = source.__name__.partition(".")[0]
    for module in list(model.modules()):
        if type(module).__module__.partition(".")[0] == package:
            module.add_module("observer", torch.nn.Softsign())
    try:
        return not agree(predictions(model, source), want)
    except Exception:
        return True


def judge(folder, name):
    try:
        with imported(folder, name) as source:
            model = build(source)
            want = predictions(model, source)
            eager = eager_behaviour(model, source, want)
            failure, detail, pipelined = run_pipeline(source, want)
            fragile = is_fragile(model, source, want)
    except Exception as error:
        return {"failure": "does not run", "detail": describe(error)}
    return {"failure": failure, "detail": detail, "pipelined": pipelined, "fragile": fragile, "eager": eager}


def main():
    # Native libraries print, so the answers get the real standard output to themselves.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    sys.dont_write_bytecode = True
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    for line in sys.stdin:
        print(json.dumps(judge(*json.loads(line))), file=answers, flush=True)


if __name__ == "__main__":
    main()
