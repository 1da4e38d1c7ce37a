from torch import Tensor, nn
from torchrec import EmbeddingBagCollection, KeyedJaggedTensor
from torchrec.datasets.utils import Batch

class _Trainable(nn.Module):
    def __init__(self, *args, **kwargs):
        self.weights = nn.Linear(1, 1)
    def forward(self, first, *others, **named):
        return self.weights(first)

class DenseArch(_Trainable): ...
class OverArch(_Trainable): ...
class InteractionDCNArch(_Trainable): ...
class InteractionProjectionArch(_Trainable): ...

class SparseArch(nn.Module):
    def __init__(self, embedding_bag_collection: EmbeddingBagCollection):
        self.embedding_bag_collection = embedding_bag_collection
    def forward(self, features: KeyedJaggedTensor):
        return self.embedding_bag_collection(features).values()

class DLRM(nn.Module):
    def __init__(self, embedding_bag_collection: EmbeddingBagCollection, *args, **kwargs):
        self.sparse_arch = SparseArch(embedding_bag_collection)
        self.dense_arch = DenseArch()
        self.inter_arch = nn.Identity()
        self.over_arch = OverArch()
    def forward(self, dense_features: Tensor, sparse_features: KeyedJaggedTensor):
        return self.over_arch(self.inter_arch(self.dense_arch(dense_features), self.sparse_arch(sparse_features)))

class DLRM_Projection(DLRM): ...
class DLRM_DCN(DLRM): ...

class DLRMTrain(nn.Module):
    def __init__(self, dlrm_module: DLRM):
        self.model = dlrm_module
        self.loss_fn = nn.BCEWithLogitsLoss()
    def forward(self, batch: Batch):
        scores = self.model(batch.dense_features, batch.sparse_features)
        return self.loss_fn(scores), (scores, scores, batch.labels)

class DLRMWrapper(DLRM):
    def forward(self, model_input):
        scores = super().forward(model_input.float_features, model_input.idlist_features)
        return scores, scores
