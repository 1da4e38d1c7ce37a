"""Guesses the inputs of a model from its signature, its first layers and its tables."""

import dataclasses
import functools
import inspect
import itertools
import typing
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from fxlint.verify.worker.errors import Unverifiable
from fxlint.verify.worker.values import Call, torchrec_class

Maker = Callable[[int], Any]
"""Makes a random value for a batch size."""

_MOST_GUESSES = 40
_LAYERS_CONSIDERED = 3
_SEQUENCE_LENGTH = 5
_SPATIAL_SIZES = {1: (32,), 2: (32, 64), 3: (16,)}
_ONE_PER_ROW = ("label", "target")


def require_default_constructor(cls: type) -> None:
    if inspect.isabstract(cls):
        raise Unverifiable("the class is abstract")
    if required := _required_parameters(getattr(cls, "__init__")):  # noqa: B009 - mypy refuses `cls.__init__`
        raise Unverifiable(f"its constructor needs {_listed(required)}")


def guess_inputs(model: nn.Module) -> Iterator[Callable[[int], Call]]:
    """Ways to make the arguments of `forward`, the likeliest first."""
    forward = type(model).forward
    hints = _type_hints(forward)
    options = [_makers(model, name, hints.get(name)) for name in _required_parameters(forward)]
    if not options:
        raise Unverifiable("its `forward` names no required parameter")
    for makers in _combinations(options):
        yield functools.partial(_make_call, makers)


def _make_call(makers: tuple[Maker, ...], size: int) -> Call:
    return Call(tuple(make(size) for make in makers), {})


def _combinations(options: list[list[Maker]]) -> Iterator[tuple[Maker, ...]]:
    return itertools.islice(itertools.product(*options), _MOST_GUESSES)


def _required_parameters(method: Any) -> list[str]:
    parameters = list(inspect.signature(method).parameters.values())[1:]
    return [p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _type_hints(definition: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(definition)
    except Exception:  # an annotation may name something that is only imported for type checkers
        return {}


def _makers(model: nn.Module, name: str, hint: Any) -> list[Maker]:
    kjt_class = torchrec_class("sparse.jagged_tensor", "KeyedJaggedTensor")
    makers: list[Maker] = []
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return _dataclass_makers(model, hint)
    if hint in (None, Any, torch.Tensor):
        makers += [torch.rand] if any(word in name for word in _ONE_PER_ROW) else _tensor_makers(model)
    if hint in (None, Any, kjt_class) and (tables := _tables(model)):
        makers.append(functools.partial(_random_kjt, kjt_class, *tables))
    if not makers:
        raise Unverifiable(f"no first layer or table says what `{name}` looks like")
    return makers


def _dataclass_makers(model: nn.Module, cls: Any) -> list[Maker]:
    hints = _type_hints(cls)
    names = _required_parameters(cls.__init__)

    def make(makers: tuple[Maker, ...], size: int) -> Any:
        return cls(**{name: maker(size) for name, maker in zip(names, makers, strict=True)})

    options = [_makers(model, name, hints.get(name)) for name in names]
    return [functools.partial(make, makers) for makers in _combinations(options)]


def _tensor_makers(model: nn.Module) -> list[Maker]:
    table_classes = (
        torchrec_class("modules.embedding_modules", "EmbeddingBagCollectionInterface"),
        torchrec_class("modules.embedding_modules", "EmbeddingCollectionInterface"),
    )
    in_tables = {id(m) for lookup in model.modules() if isinstance(lookup, table_classes) for m in lookup.modules()}
    per_layer = filter(None, (_layer_inputs(layer) for layer in model.modules() if id(layer) not in in_tables))
    shapes = dict.fromkeys(shape for shapes in itertools.islice(per_layer, _LAYERS_CONSIDERED) for shape in shapes)
    dtype = next((p.dtype for p in model.parameters() if p.is_floating_point()), torch.get_default_dtype())
    return [functools.partial(_random_tensor, shape, ids, dtype) for shape, ids in shapes]


def _layer_inputs(layer: nn.Module) -> list[tuple[tuple[int, ...], int]]:
    """The shapes of one row that a layer accepts, each with the number of ids, or 0 for floats."""
    if isinstance(layer, (nn.Embedding, nn.EmbeddingBag)):
        return [((_SEQUENCE_LENGTH,), layer.num_embeddings), ((), layer.num_embeddings)]
    if isinstance(layer, nn.modules.conv._ConvNd):
        axes = len(layer.kernel_size)
        return [((layer.in_channels, *[size] * axes), 0) for size in _SPATIAL_SIZES[axes]]
    if isinstance(layer, (nn.BatchNorm2d, nn.GroupNorm)):
        return [((layer.num_features if isinstance(layer, nn.BatchNorm2d) else layer.num_channels, 32, 32), 0)]
    if isinstance(layer, nn.LayerNorm):
        features = tuple(layer.normalized_shape)
    elif type(layer).__module__.startswith("torch.nn") or isinstance(layer, nn.Linear):
        widths = (getattr(layer, name, 0) for name in ("in_features", "input_size", "embed_dim", "num_features"))
        features = tuple(itertools.islice(filter(None, widths), 1))
    else:
        return []
    return [(features, 0), ((_SEQUENCE_LENGTH, *features), 0)] if features else []


def _random_tensor(shape: tuple[int, ...], ids: int, dtype: torch.dtype, size: int) -> torch.Tensor:
    return torch.randint(ids, (size, *shape)) if ids else torch.randn(size, *shape).to(dtype)


def _tables(model: nn.Module) -> tuple[dict[str, int], bool] | None:
    """The number of ids of each feature, and whether a lookup wants weights."""
    ids: dict[str, int] = {}
    weighted = False
    for module in model.modules():
        configs = getattr(module, "embedding_bag_configs", None) or getattr(module, "embedding_configs", None)
        if callable(configs):
            weighted |= bool(getattr(module, "is_weighted", bool)())
            for table in configs():
                for feature in table.feature_names:
                    ids[feature] = min(table.num_embeddings, ids.get(feature, table.num_embeddings))
    return (ids, weighted) if ids else None


def _random_kjt(kjt_class: Any, ids: dict[str, int], weighted: bool, size: int) -> Any:
    lengths = torch.randint(1, 4, (len(ids), size), dtype=torch.int32)
    values = torch.cat([torch.randint(n, (int(row.sum()),)) for n, row in zip(ids.values(), lengths, strict=True)])
    weights = torch.rand(len(values)) if weighted else None
    return kjt_class(keys=list(ids), values=values, weights=weights, lengths=lengths.flatten())
