from dataclasses import dataclass

from torch import Tensor
from torchrec import KeyedJaggedTensor, Pipelineable

@dataclass
class Batch(Pipelineable):
    dense_features: Tensor
    sparse_features: KeyedJaggedTensor
    labels: Tensor
