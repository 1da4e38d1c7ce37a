"""A TorchRec model with two lookups behind a wrapped function, with right and wrong rewrites of it."""

from verify.support import edited

DATA = """\
from dataclasses import dataclass

import torch
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, KeyedJaggedTensor
from torchrec.streamable import Pipelineable

IDS = 40


@dataclass
class Batch(Pipelineable):
    dense: torch.Tensor
    seen: KeyedJaggedTensor
    bought: KeyedJaggedTensor

    def to(self, device, non_blocking=False):
        return Batch(*(field.to(device, non_blocking=non_blocking) for field in vars(self).values()))

    def record_stream(self, stream):
        for field in vars(self).values():
            field.record_stream(stream)


def tables(prefix, device="meta"):
    configs = [EmbeddingBagConfig(IDS, 8, name=f"{prefix}_{key}", feature_names=[key]) for key in ("shop", "good")]
    return EmbeddingBagCollection(configs, device=torch.device(device))


def ids(size):
    lengths = torch.randint(1, 4, (2 * size,))
    return KeyedJaggedTensor(["shop", "good"], torch.randint(IDS, (int(lengths.sum()),)), lengths=lengths)


def inputs(batch_size):
    return (Batch(torch.randn(batch_size, 8), ids(batch_size), ids(batch_size)),)
"""

RANKER = """\
import torch
from shop_data import IDS, inputs, tables
from torch import nn
from torchrec import KeyedJaggedTensor


@torch.fx.wrap
def rehash(kjt, salt):
    return KeyedJaggedTensor(kjt.keys(), (kjt.values() * 3 + salt) % IDS, lengths=kjt.lengths())


class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.seen = tables("seen")
        self.bought = tables("bought")
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(40, 1))

    def forward(self, batch):
        seen = self.seen(rehash(batch.seen, 1)).values()
        bought = self.bought(rehash(batch.bought, 2)).values()
        logits = self.head(torch.cat([batch.dense, seen, bought], dim=1))
        return logits.square().mean(), logits


def build():
    return Ranker()
"""

FIXED = edited(
    RANKER,
    "class Ranker",
    "class Rehash(nn.Module):\n    def forward(self, kjt, salt):\n        return rehash(kjt, salt)\n\n\nclass Ranker",
    "        self.head =",
    "        self.rehash_seen = Rehash()\n        self.rehash_bought = Rehash()\n        self.head =",
    "(rehash(batch.seen",
    "(self.rehash_seen(batch.seen",
    "(rehash(batch.bought",
    "(self.rehash_bought(batch.bought",
)
SHARED = edited(FIXED, "self.rehash_bought(", "self.rehash_seen(")

_HALF_FIXED = edited(FIXED, "self.rehash_bought(", "rehash(")
_IN_LIST = edited(
    FIXED,
    "rehash(kjt, salt)\n\n\nclass Ranker",
    "rehash(kjt, salt[0] if salt[0] is not None else 0)\n\n\nclass Ranker",
    "seen, 1)",
    "seen, [1])",
    "bought, 2)",
    "bought, [batch.dense.dim()])",
)
_COUNTING = edited(
    RANKER,
    "        self.head =",
    "        self.salt = 0\n        self.head =",
    "        seen = self.seen(rehash(batch.seen, 1))",
    "        self.salt += self.training and isinstance(batch.dense, torch.Tensor)\n"
    "        seen = self.seen(rehash(batch.seen, self.salt))",
)
_BY_CLASS = edited(
    FIXED,
    "        seen = self.seen(self.rehash_seen(batch.seen, 1)).values()",
    "        kjt = self.rehash_seen(batch.seen, 1)\n"
    "        seen = self.seen(kjt).values() * (1 if type(self.seen).__name__.startswith('Emb') else 2)",
)

WRONG = {
    "postproc_shared_by_two_call_sites": ("pipeline", (RANKER, SHARED)),
    "derived_value_in_a_list": ("pipeline", (RANKER, _IN_LIST)),
    "wrong_in_another_way": ("pipeline", (_IN_LIST, SHARED)),
    "postproc_attribute_read": (
        "pipeline",
        (
            RANKER,
            edited(
                FIXED,
                "Rehash(nn.Module):\n",
                "Rehash(nn.Module):\n    one = 1\n\n",
                "dim=1",
                "dim=self.rehash_seen.one",
            ),
        ),
    ),
    "stops_the_pipeline_tracer": ("pipeline", (RANKER, edited(FIXED, "mean(), logits", "sum() / len(logits), logits"))),
    "argument_frozen_at_trace_time": (
        "training",
        (
            _COUNTING,
            edited(
                _COUNTING,
                "class Ranker",
                FIXED[FIXED.index("class Rehash") : FIXED.index("class Ranker")] + "class Ranker",
                "self.salt = 0",
                "self.salt = 0\n        self.post = Rehash()",
                "rehash(batch.seen",
                "self.post(batch.seen",
            ),
        ),
    ),
    "no_longer_pipelined": ("lookups", (FIXED, _HALF_FIXED)),
    "salts_swapped": ("outputs", (RANKER, edited(FIXED, "seen, 1)", "seen, 2)", "bought, 2)", "bought, 1)"))),
    "embeddings_detached": ("gradients", (RANKER, edited(FIXED, "dense, seen,", "dense, seen.detach(),"))),
    "postproc_with_a_buffer": (
        "checkpoint",
        (
            RANKER,
            edited(
                FIXED,
                "        self.head =",
                "        self.rehash_seen.register_buffer('n', torch.ones(1))\n        self.head =",
            ),
        ),
    ),
    "ids_left_on_the_cpu": (
        "fake-cuda",
        (RANKER, edited(FIXED, "kjt.values() * 3", "kjt.values() * torch.tensor([3])")),
    ),
}

RIGHT = {
    "both_moved": (RANKER, FIXED),
    "one_moved": (RANKER, _HALF_FIXED),
    "wrong_result_cured": (SHARED, FIXED),
    "broken_by_sharding_before": (_BY_CLASS, FIXED),
}

REMAPPED = """\
import torch
from shop_data import IDS, inputs, tables
from torch import nn
from torchrec.modules.mc_embedding_modules import ManagedCollisionEmbeddingBagCollection
from torchrec.modules.mc_modules import LFU_EvictionPolicy, ManagedCollisionCollection, MCHManagedCollisionModule


class Remapped(nn.Module):
    def __init__(self):
        super().__init__()
        bags, meta = tables("seen"), torch.device("meta")
        configs = bags.embedding_bag_configs()
        maps = {each.name: MCHManagedCollisionModule(IDS, meta, LFU_EvictionPolicy(), 2, IDS, buckets=2)
                for each in configs}
        self.seen = ManagedCollisionEmbeddingBagCollection(bags, ManagedCollisionCollection(maps, configs))
        self.head = nn.Linear(16, 1)

    def forward(self, batch):
        logits = self.head(self.seen(batch.seen)[0].values())
        return logits.square().mean(), logits


def build():
    return Remapped()
"""

TRAINER = """\
import os

import torch
from ranker import build
from shop_data import inputs as batch_of
from torch import distributed
from torchrec.distributed import DistributedModelParallel, TrainPipelineSparseDist
from torchrec.optim.optimizers import in_backward_optimizer_filter


def main():
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    alone = {} if "RANK" in os.environ else {"store": distributed.HashStore(), "rank": 0, "world_size": 1}
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", **alone)
    ranker = build()
    model = DistributedModelParallel(ranker, device=device)
    optimizer = torch.optim.SGD([each for _, each in in_backward_optimizer_filter(model.named_parameters())], lr=0.01)
    pipeline = TrainPipelineSparseDist(model, optimizer, device, pipeline_postproc=True)
    batches = (batch_of(4)[0] for _ in range(10**9))
    for step in range(10**8):
        pipeline.progress(batches)


if __name__ == "__main__":
    main()
"""
