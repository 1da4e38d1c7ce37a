"""Facts about torch and TorchRec, whose core is known by name and never read."""

import re
import sys
from functools import cache

from fxlint.knowledge import entry_points, exporting, pipelining
from fxlint.knowledge.pipeline_classes import SIGNATURES

NEVER_READ = frozenset(sys.stdlib_module_names) | {
    "einops",
    "fbgemm_gpu",
    "numpy",
    "scipy",
    "torch",
    "typing_extensions",
}

LOOKUPS = frozenset(
    f"torchrec.{name}"
    for name in (
        "BaseManagedCollisionEmbeddingCollection",
        "EmbeddingBagCollection",
        "EmbeddingCollection",
        "EmbeddingTower",
        "EmbeddingTowerCollection",
        "FeatureProcessedEmbeddingBagCollection",
        "FusedEmbeddingBagCollection",
        "FusedEmbeddingCollection",
        "ITEPEmbeddingBagCollection",
        "ITEPEmbeddingCollection",
        "ManagedCollisionEmbeddingBagCollection",
        "ManagedCollisionEmbeddingCollection",
        "PECEmbeddingCollection",
        "QuantManagedCollisionEmbeddingBagCollection",
        "QuantManagedCollisionEmbeddingCollection",
        "EmbeddingBagCollectionInterface",
        "EmbeddingCollectionInterface",
    )
)
LOST_IN_SHARDING = {
    "torchrec.EmbeddingBagCollection": {"device", "embedding_bag_configs", "is_weighted"},
    "torchrec.EmbeddingCollection": {
        "device",
        "embedding_configs",
        "embedding_dim",
        "embedding_names_by_table",
        "need_indices",
    },
    "torchrec.FeatureProcessedEmbeddingBagCollection": {"is_weighted", "split"},
}
"""The members of a lookup that its sharded module does not have."""
TRACEABLE_FLAG = "_is_pytorch_fx_traceable"
JAGGED = frozenset({"torchrec.JaggedTensor", "torchrec.KeyedJaggedTensor", "torchrec.KeyedTensor"})
TORCHREC_TRAINABLE = frozenset(
    f"torchrec.{name}"
    for name in (
        "CrossNet",
        "DeepFM",
        "LowRankCrossNet",
        "LowRankMixtureCrossNet",
        "MLP",
        "Perceptron",
        "PositionWeightedModule",
        "PositionWeightedModuleCollection",
        "PositionWeightedProcessor",
        "SwishLayerNorm",
        "VectorCrossNet",
    )
)
TORCHREC_PARAMETER_FREE = frozenset(
    f"torchrec.{name}"
    for name in (
        "ComputeJTDictToKJT",
        "ComputeKJTToJTDict",
        "FactorizationMachine",
        "KTRegroupAsDict",
        "ManagedCollisionCollection",
    )
)
TORCHREC_UNTRACEABLE = frozenset({"torchrec.ComputeJTDictToKJT", "torchrec.PositionWeightedProcessor"})
"""Their `forward` loops over its input."""
TORCHREC_MODULES = LOOKUPS | TORCHREC_TRAINABLE | TORCHREC_PARAMETER_FREE

PIPELINES = frozenset(SIGNATURES)
SHARDING = "torchrec.DistributedModelParallel"
DATA_PARALLEL_SWITCHES = {
    SHARDING: (5, True),
    "torchrec.DMPCollection": (7, True),
    "torchrec.HybridEvalDMP": (1, False),
}
"""The position and default of `init_data_parallel`."""
SHARDING_WRAPPERS = frozenset(DATA_PARALLEL_SWITCHES)
DATA_PARALLEL = "torch.nn.parallel.DistributedDataParallel"
TABLE_CONFIGS = frozenset({"torchrec.EmbeddingBagConfig", "torchrec.EmbeddingConfig"})
_TORCHREC_BY_NAME = (
    TORCHREC_MODULES
    | JAGGED
    | PIPELINES
    | SHARDING_WRAPPERS
    | TABLE_CONFIGS
    | {"torchrec.Pipelineable", "torchrec.ShardedModule"}
)
_INPUT_CONTAINERS = frozenset({"tensordict.TensorDict", "tensordict.TensorDictBase"})
"""What a lookup takes in place of a KeyedJaggedTensor. They are data, with tens of thousands of lines behind them."""

OPAQUE_TO_THE_PIPELINE = LOOKUPS | SHARDING_WRAPPERS | {"torchrec.ShardedModule"}
"""Classes whose own code the pipeline's tracer never enters."""

DTYPE_INFO = frozenset({"torch.finfo", "torch.iinfo"})
PLAIN_BASES = frozenset({"builtins.object", "abc.ABC", "typing.Generic"})
MODULE = "torch.nn.Module"
NAMESPACE = "types.SimpleNamespace"
COMPILED_MODULE = "torch._dynamo.OptimizedModule"
COMPILED_CALL = "_compiled_call_impl"
"""What `Module.compile` sets."""
ADD_PRE_HOOK, PRE_HOOKS = "register_forward_pre_hook", "_forward_pre_hooks"
SEQUENTIAL, MODULE_LIST, MODULE_DICT = "torch.nn.Sequential", "torch.nn.ModuleList", "torch.nn.ModuleDict"
CONTAINERS = frozenset({SEQUENTIAL, MODULE_LIST, MODULE_DICT})
EINOPS_LAYERS = frozenset(f"einops.layers.torch.{name}" for name in ("Rearrange", "Reduce", "EinMix"))
_NOT_LAYERS = ("Parameter", "Buffer", "Uninitialized")
_TRAINABLE_LAYERS = (
    "AdaptiveLogSoftmax",
    "BatchNorm",
    "Bilinear",
    "Conv",
    "EinMix",
    "Embedding",
    "GRU",
    "GroupNorm",
    "LSTM",
    "LayerNorm",
    "Lazy",
    "Linear",
    "MultiheadAttention",
    "PReLU",
    "RMSNorm",
    "RNN",
    "SyncBatchNorm",
    "Transformer",
)
_ALIASES = {
    "collections.namedtuple": "typing.NamedTuple",
    "torch.fx._symbolic_trace.wrap": "torch.fx.wrap",
    "torch.nn.parallel.distributed.DistributedDataParallel": DATA_PARALLEL,
    "torch.fx.proxy.Proxy": "torch.fx.Proxy",
    "torch.autograd.function.Function": "torch.autograd.Function",
}


@cache
def canonical(name: str) -> str:
    """One name for each thing that can be imported from several places."""
    package, _, last = name.rpartition(".")
    if package.startswith(("torch.nn.modules", "torch.nn.parameter")) and last.lstrip("_")[:1].isupper():
        return f"torch.nn.{last}"
    if package.partition(".")[0] == "torchrec" and f"torchrec.{last}" in _TORCHREC_BY_NAME:
        return f"torchrec.{last}"
    for find in (entry_points.canonical, pipelining.canonical, exporting.canonical):
        if entry := find(package, last):
            return entry
    if package == "typing_extensions":
        return f"typing.{last}"
    return _ALIASES.get(name, name)


def is_known_by_name(name: str) -> bool:
    return name in _TORCHREC_BY_NAME or name in _INPUT_CONTAINERS or name in entry_points.ALL


def is_torch_layer(name: str) -> bool:
    package, _, last = name.rpartition(".")
    return (
        package.startswith(("torch.nn", "torch.ao.nn", "torch.ao.quantization"))
        and not package.startswith(("torch.nn.attention", "torch.nn.utils", "torch.nn.functional"))
        and last.lstrip("_")[:1].isupper()
        and not last.startswith(_NOT_LAYERS)
        and not last.endswith("Config")
    )


@cache
def is_module_class(name: str) -> bool:
    return name in TORCHREC_MODULES or name in EINOPS_LAYERS or is_torch_layer(name)


def has_parameters(name: str) -> bool:
    """Whether a library module has trainable parameters when built with its defaults."""
    if name.startswith("torchrec."):
        return name not in TORCHREC_PARAMETER_FREE
    return name.rpartition(".")[2].lstrip("_").startswith(_TRAINABLE_LAYERS)


MODULE_METHODS_RETURNING_SELF = frozenset(
    {"apply", "bfloat16", "cpu", "cuda", "double", "eval", "float", "half", "requires_grad_", "to", "to_empty", "train"}
)
CHILD_VIEWS = frozenset({"children", "named_children", "modules", "named_modules"})
MODULE_METHODS = (
    MODULE_METHODS_RETURNING_SELF
    | CHILD_VIEWS
    | {"__init__", "__call__", "forward", "add_module", "register_module", "register_buffer", "register_parameter"}
    | {"get_submodule", "parameters", "named_parameters", "buffers", "named_buffers", "state_dict", "load_state_dict"}
    | {"compile", "extra_repr", "get_buffer", "get_parameter", "share_memory", "type", "zero_grad", ADD_PRE_HOOK}
)


_RANDOM = re.compile(
    r"(random|secrets|uuid|numpy\.random|torch\.distributions|torch\.nn\.init)\..*"
    r"|torch\.(.*\.)?(rand\w*|bernoulli|multinomial|normal|poisson|\w*dropout\w*|gumbel_softmax|rrelu|manual_seed)"
)

TORCH_DRAWS = re.compile(
    r"torch\.(nn\.functional\.)?(rand\w*|bernoulli|multinomial|normal|poisson|\w*dropout\w*|gumbel_softmax)"
)
PYTHON_DRAWS = re.compile(r"(random|numpy\.random)\.(?!seed|[gs]et_?state|default_rng)[a-z_]+")


def is_random(name: str) -> bool:
    return _RANDOM.fullmatch(name) is not None


AUGMENTATION_PACKAGES = frozenset({"augmentation", "augmentations"})
HELPER_PACKAGES = AUGMENTATION_PACKAGES | {"torchmetrics", "metrics", "transforms"}
"""Where metrics and data transforms are kept. Layers are found under the last two names as well."""
