"""What torch's own layers return and depend on."""

import re

from fxlint.knowledge import libraries

RETURNING_THEIR_ARGUMENT = libraries.SHARDING_WRAPPERS | {
    "torch.compile",
    "torch.fx.wrap",
    libraries.DATA_PARALLEL,
    "torch.nn.utils.spectral_norm",
    "torch.nn.utils.weight_norm",
    "torch.nn.utils.parametrizations.spectral_norm",
    "torch.nn.utils.parametrizations.weight_norm",
}
_CHECKING_RANKS = (
    "BatchNorm1d BatchNorm2d BatchNorm3d SyncBatchNorm InstanceNorm1d InstanceNorm2d InstanceNorm3d CircularPad1d "
    "CircularPad2d CircularPad3d GRU GRUCell LSTM LSTMCell RNN RNNCell MultiheadAttention Softmax2d Transformer "
    "TransformerEncoder TransformerEncoderLayer"
)
CHECKING_RANKS = frozenset(f"torch.nn.{name}" for name in _CHECKING_RANKS.split())
MAY_RETURN_TUPLES = ("LSTM", "GRU", "RNN", "MultiheadAttention", "Identity", "LSTMCell")
AFFINE_OPTIONS = ("affine", "elementwise_affine")
MODE_DEPENDENT = ("Dropout", "RReLU", "BatchNorm", "InstanceNorm")
OF_DROPOUT_FUNCTION = {
    "torch.nn.functional.dropout": "Dropout",
    "torch.nn.functional.dropout1d": "Dropout1d",
    "torch.nn.functional.dropout2d": "Dropout2d",
    "torch.nn.functional.dropout3d": "Dropout3d",
    "torch.nn.functional.alpha_dropout": "AlphaDropout",
    "torch.nn.functional.feature_alpha_dropout": "FeatureAlphaDropout",
    "torch.dropout": "Dropout",
}
POSITION_OF_INPLACE = {"ReLU": 0, "ReLU6": 0, "SiLU": 0, "SELU": 0, "Mish": 0, "LeakyReLU": 1, "ELU": 1, "Dropout": 1}
DROPOUT_PARAMETERS = ("input", "p", "training", "inplace")
READING_THE_MODE = ("Dropout", "Dropout1d", "Dropout2d", "Dropout3d", "RReLU")
"""The ends of the names of those whose `forward` traces, and passes on `self.training`."""

ATTRIBUTES = {
    "Linear": "in_features out_features weight bias",
    r"Conv(Transpose)?\dd": "in_channels out_channels kernel_size stride padding dilation groups weight bias",
    "Embedding(Bag)?": "num_embeddings embedding_dim padding_idx weight",
    "LayerNorm": "normalized_shape eps weight bias",
    r"BatchNorm\dd": "num_features eps momentum weight bias running_mean running_var",
    "GroupNorm": "num_groups num_channels eps weight bias",
    r"Dropout(\dd)?": "p inplace",
    "MultiheadAttention": "embed_dim num_heads head_dim batch_first",
}
"""By a pattern for a layer's name, some that it always has."""


def has_attribute(layer: str, name: str) -> bool:
    return any(re.fullmatch(rf"torch\.nn\.{kind}", layer) and name in own.split() for kind, own in ATTRIBUTES.items())
