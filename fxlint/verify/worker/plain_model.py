"""A model that every train pipeline accepts. If one fails on it, the user's models are not at fault."""

from typing import Any

import torch
from torch import nn
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, KeyedJaggedTensor


class PlainModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tables = EmbeddingBagCollection([EmbeddingBagConfig(16, 8, name="table", feature_names=["id"])])
        self.head = nn.Linear(8, 1)

    def forward(self, ids: Any) -> Any:
        return self.head(self.tables(ids).values())


def inputs(batch_size: int) -> Any:
    return KeyedJaggedTensor(
        ["id"], torch.randint(16, (batch_size,)), lengths=torch.ones(batch_size, dtype=torch.int32)
    )
