from torch import Tensor, nn
from torchrec import EmbeddingBagCollection, KeyedJaggedTensor
from torchrec.models.dlrm import _Trainable

class DenseArch(_Trainable): ...
class FMInteractionArch(_Trainable): ...
class OverArch(_Trainable): ...

class SparseArch(nn.Module):
    def __init__(self, embedding_bag_collection: EmbeddingBagCollection):
        self.embedding_bag_collection = embedding_bag_collection
    def forward(self, features: KeyedJaggedTensor):
        return self.embedding_bag_collection(features)

class SimpleDeepFMNN(nn.Module):
    def __init__(self, num_dense_features: int, embedding_bag_collection: EmbeddingBagCollection, *args, **kwargs):
        self.sparse_arch = SparseArch(embedding_bag_collection)
        self.dense_arch = DenseArch()
        self.inter_arch = FMInteractionArch()
        self.over_arch = OverArch()
    def forward(self, dense_features: Tensor, sparse_features: KeyedJaggedTensor):
        return self.over_arch(self.inter_arch(self.dense_arch(dense_features), self.sparse_arch(sparse_features)))

class SimpleDeepFMNNWrapper(SimpleDeepFMNN):
    def forward(self, model_input):
        scores = super().forward(model_input.float_features, model_input.idlist_features)
        return scores, scores
