"""The batch type and tables of the generated models. This file is copied next to them."""

from dataclasses import dataclass

import torch
from torchrec import EmbeddingBagConfig, EmbeddingConfig, KeyedJaggedTensor
from torchrec.streamable import Pipelineable

KEYS = ["query", "product"]
ROWS = 97
WIDTH = 8


@dataclass
class Session:
    ids: KeyedJaggedTensor


@dataclass
class Batch(Pipelineable):
    dense: torch.Tensor
    labels: torch.Tensor
    ids: KeyedJaggedTensor
    spare: KeyedJaggedTensor
    session: Session
    history: list[KeyedJaggedTensor]
    sparse_features: dict[str, KeyedJaggedTensor]

    def to(self, device: torch.device, non_blocking: bool = False) -> "Batch":
        if torch.device(device).type != "cpu":
            raise ValueError("generated models run on the CPU only")
        return self

    def record_stream(self, stream: torch.Stream) -> None:
        """The CPU has no streams."""


def bag_tables(name: str) -> list[EmbeddingBagConfig]:
    return [EmbeddingBagConfig(name=name, embedding_dim=WIDTH // 2, num_embeddings=ROWS, feature_names=list(KEYS))]


def sequence_tables(name: str) -> list[EmbeddingConfig]:
    return [EmbeddingConfig(name=name, embedding_dim=WIDTH, num_embeddings=ROWS, feature_names=list(KEYS))]


def random_ids(batch_size: int) -> KeyedJaggedTensor:
    lengths = torch.randint(1, 3, (len(KEYS) * batch_size,), dtype=torch.int32)
    return KeyedJaggedTensor(KEYS, torch.randint(ROWS, (int(lengths.sum()),)), lengths=lengths)


def random_batch(batch_size: int) -> Batch:
    return Batch(
        dense=torch.rand(batch_size, WIDTH) * 3,
        labels=torch.rand(batch_size),
        ids=random_ids(batch_size),
        spare=random_ids(batch_size),
        session=Session(random_ids(batch_size)),
        history=[random_ids(batch_size)],
        sparse_features={key: random_ids(batch_size) for key in ("clicks", "views", "likes", "shares")},
    )
