"""Builds small instances of the models of vit-pytorch and torch-rechub, from the names of their parameters."""

import importlib
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

VOCABULARY, WIDTH, STEPS = 12, 8, 5

_VISION: dict[str, Any] = {
    **dict.fromkeys(("dim", "mlp_dim", "sm_dim", "lg_dim", "decoder_dim", "embedding_dim"), 24),
    **dict.fromkeys(("depth", "heads", "cls_depth", "spatial_depth", "temporal_depth", "num_residual_streams"), 2),
    **dict.fromkeys(("patch_size", "image_patch_size", "freq_patch_size", "dim_head"), 8),
    **dict.fromkeys(("frames", "max_frames", "num_slots"), 4),
    **dict.fromkeys(("frame_patch_size", "ndim", "num_hierarchies", "mlp_mult", "reduction_factor"), 2),
    **{"image_size": 32, "seq_len": 32, "input_shape": (32, 32), "num_classes": 5, "block_repeats": (1, 1)},
    **{"max_tokens_per_depth": (8, 4), "dims": (8, 8, 8), "channels": 3},
}
_VISION |= {f"s{stage}_emb_dim": 16 for stage in range(1, 5)} | {f"s{stage}_depth": 1 for stage in range(1, 5)}
_VISION |= {f"s{stage}_{size}": 1 for stage in range(1, 5) for size in ("local_patch_size", "global_k")}
_VISION |= {"window_size": 2, "global_window_size": 1, "local_window_size": 1, "num_jumbo_cls": 1, "jumbo_cls_k": 2}
_STAGED = {"depth": (1, 1, 1, 1), "dim": (32, 32, 32, 32)}
_VISION_VARIANTS: tuple[dict[str, Any], ...] = (
    {},
    {"depth": _STAGED["depth"], "dim": 32, "image_size": 64},
    {**_STAGED, "image_size": 64},
    {"depth": (1, 1), "image_size": 64},
    {"dim": 32, "depth": 1},
    {"image_size": (64, 64), "channels": (8,) * 11, "patch_size": (2, 2)},
    {"image_size": 64, "sm_patch_size": 8, "lg_patch_size": 16, "highres_patch_size": 4, "dim": 32},
    {"image_size": 64, "depth": (1, 1), "heads": (1, 2), "dim": 32},
)
_VISION_SHAPES = ((3, 32, 32), (3, 4, 32, 32), (3, 32), (3, 64, 64), (3, 128, 128))
_MLP = {"dims": [WIDTH]}


class Recipe(NamedTuple):
    """One way to build a model, and to make an input of some batch size for it."""

    build: Callable[[], nn.Module]
    example: Callable[[int], Any]


def model_classes(root: Path, package: str) -> Iterator[tuple[str, type[nn.Module]]]:
    """The whole models of a package: classifiers in vit-pytorch, and all that takes features in torch-rechub."""
    _skip_initializers(root, package)
    for path in sorted((root / package).rglob("*.py")):
        name = ".".join(path.relative_to(root).with_suffix("").parts)
        if path.stem == "__init__" or (package == "torch_rechub" and ".models." not in name):
            continue
        try:
            module = importlib.import_module(name)
        except ModuleNotFoundError:
            continue
        for cls in list(vars(module).values()):
            if isinstance(cls, type) and issubclass(cls, nn.Module) and cls.__module__ == name:
                parameters = inspect.signature(cls.__init__).parameters
                if any(word in each for each in parameters for word in ("num_classes", "feature", "vocab_size")):
                    yield f"{name}.{cls.__name__}", cls


def recipes(cls: type[nn.Module]) -> list[Recipe]:
    """Candidates, in a fixed order. The first that runs in the original package is used on both sides."""
    if cls.__module__.startswith("vit_pytorch"):
        return [
            Recipe(partial(_construct, cls, partial(dict, _VISION | variant)), partial(_images, shape))
            for variant in _VISION_VARIANTS
            for shape in _VISION_SHAPES
        ]
    variants: list[Callable[[], dict[str, Any]]] = [
        _recommender_arguments,
        lambda: _recommender_arguments() | _sequence_model_arguments(),
        lambda: _recommender_arguments() | {"features": _features("user", "item")},
        lambda: _recommender_arguments() | {"cross_features": _features("user", "item", vocabulary=4 * VOCABULARY)},
        lambda: _recommender_arguments() | {name: [each] for name, each in _NAMED_COLUMNS.items()},
    ]
    return [Recipe(partial(_construct, cls, each), example) for each in variants for example in (_columns, _tokens)]


_NAMED_COLUMNS = {"history_features": "history", "item_features": "item", "neg_item_features": "negatives"}


def _skip_initializers(root: Path, package: str) -> None:
    """The `__init__` files import every model, and with them torchvision and transformers."""
    for initializer in (root / package).rglob("__init__.py"):
        name = ".".join(initializer.parent.relative_to(root).parts)
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [str(initializer.parent)]


def _construct(cls: type[nn.Module], arguments: Callable[[], dict[str, Any]]) -> nn.Module:
    known, parameters = arguments(), inspect.signature(cls).parameters
    return cls(**{name: known[name] for name in parameters if name in known})


def _images(shape: tuple[int, ...], batch_size: int) -> torch.Tensor:
    return torch.randn(batch_size, *shape)


def _tokens(batch_size: int) -> torch.Tensor:
    return torch.randint(1, VOCABULARY, (batch_size, STEPS))


def _columns(batch_size: int) -> dict[str, torch.Tensor]:
    single = {name: _tokens(batch_size)[:, 0] for name in ("user", "item", "other", "weight")}
    sequences = {name: _tokens(batch_size) for name in ("history", "negatives", "seq", "pos", "neg", "history_mask")}
    return single | sequences | {"price": torch.rand(batch_size)}


def _features(*specifications: str, vocabulary: int = VOCABULARY) -> list[Any]:
    """`name` is a sparse feature, `name:pooling[:shared_with]` a sequence, and `price` is dense."""
    features = importlib.import_module("torch_rechub.basic.features")
    built = []
    for name, *options in (each.split(":") for each in specifications):
        if options:
            built.append(features.SequenceFeature(name, VOCABULARY, WIDTH, *options))
        else:
            is_dense = name == "price"
            built.append(features.DenseFeature(name) if is_dense else features.SparseFeature(name, vocabulary, WIDTH))
    return built


def _recommender_arguments() -> dict[str, Any]:
    sparse = ("fm_features", "sparse_features", "cross_features", "linear_features")
    mlps = ("mlp_params", "user_params", "item_params", "cvr_params", "ctr_params", "bottom_params", "expert_params")
    return {
        **{name: _features("user", "item") for name in sparse},
        **{name: _features("user", "item", "price") for name in ("features", "deep_features", "wide_features")},
        **{name: _features("item") for name in ("item_features", "pos_item_features", "target_features")},
        "neg_history_features": _features("negatives:concat"),
        "neg_item_feature": _features("negatives:concat:item"),
        **{name: dict(_MLP) for name in (*mlps, "attention_mlp_params")},
        **dict.fromkeys(("embed_dim", "embedding_dim", "hidden_dim", "d_model", "dqk", "dv"), WIDTH),
        **dict.fromkeys(("n_cross_layers", "n_task", "n_expert", "n_level", "n_expert_specific", "n_expert_shared"), 2),
        **dict.fromkeys(("reduction_ratio", "num_intention", "n_heads", "n_layers", "nhead"), 2),
        **dict.fromkeys(("emb_dropout_p", "session_rep_dropout_p", "weight_std", "emb_std"), 0.1),
        **dict.fromkeys(("max_length", "seq_max_len", "max_len"), STEPS),
        **dict.fromkeys(("vocab_size", "num_items", "num_concept"), VOCABULARY),
        "user_features": _features("user"),
        "dense_features": _features("price"),
        "neg_item_features": _features("other"),
        "sample_weight_feature": _features("price"),
        "history_features": _features("history:concat"),
        "item_history_feature": _features("history:concat")[0],
        "item_embeddings": torch.randn(VOCABULARY, WIDTH),
        "task_types": ["classification", "classification"],
        "tower_params_list": [dict(_MLP), dict(_MLP)],
        "batch_size": 4,
    }


def _sequence_model_arguments() -> dict[str, Any]:
    return {"features": _features("seq:concat", "pos:concat", "neg:concat")}
