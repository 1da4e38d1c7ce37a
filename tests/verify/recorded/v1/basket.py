"""The project that the sample recordings beside it were made from, with `fxlint record -- python basket.py`."""

from dataclasses import dataclass

import torch
from torch import nn


@dataclass
class Basket:
    prices: torch.Tensor
    extras: dict[str, list[torch.Tensor]]


class Scale(nn.Module):
    def __init__(self, factor, device):
        super().__init__()
        self.register_buffer("factor", torch.tensor(factor, device=device))

    def forward(self, x):
        return x * self.factor


class Pricer(nn.Module):
    def __init__(self, scale, *, head):
        super().__init__()
        self.scale = scale
        self.head = head

    def forward(self, basket):
        return self.head(self.scale(basket.prices) + basket.extras["tax"][0])


if __name__ == "__main__":
    model = Pricer(Scale(2.0, torch.device("cpu")), head=nn.Linear(8, 600))
    for _ in range(10):
        model(Basket(torch.randn(4, 8), {"tax": [torch.rand(4, 1)]}))
