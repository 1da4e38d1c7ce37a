"""Has TorchRec's modules built where they will run, with no more rows than are allowed."""

import contextlib
import copy
import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from fxlint.verify.worker.values import is_kjt

_ENTRANCES = {
    "modules.embedding_modules": ("forward", "EmbeddingBagCollection", "EmbeddingCollection"),
    "modules.fused_embedding_modules": ("forward", "FusedEmbeddingBagCollection", "FusedEmbeddingCollection"),
    "distributed.embeddingbag": ("input_dist", "ShardedEmbeddingBagCollection"),
    "distributed.embedding": ("input_dist", "ShardedEmbeddingCollection"),
}
"""Where ids reach a table: by module, the method and its classes. A postproc may have computed them by then."""


class Tables:
    """Neither fused tables nor managed-collision buffers can be moved, or filled in after the meta device."""

    def __init__(self, max_rows: int) -> None:
        self._max_rows = max_rows
        self.is_capped = False

    @contextlib.contextmanager
    def built_on(self, device: torch.device) -> Iterator[None]:
        modules = [module for name, module in list(sys.modules.items()) if name.startswith("torchrec.modules.")]
        classes = {each for module in modules for each in vars(module).values() if _is_torchrecs_module(each)}
        originals = {cls: vars(cls)["__init__"] for cls in classes if "__init__" in vars(cls)}
        for cls, initialize in originals.items():
            cls.__init__ = self._adjusting(initialize, device)
        try:
            yield
        finally:
            for cls, initialize in originals.items():
                cls.__init__ = initialize

    def _adjusting(self, initialize: Callable[..., None], device: torch.device) -> Callable[..., None]:
        @functools.wraps(initialize)
        def adjusted(*args: Any, **kwargs: Any) -> None:
            signature = inspect.signature(initialize)
            bound = signature.bind(*args, **kwargs)
            if "device" in signature.parameters:
                bound.arguments["device"] = device
            for table in bound.arguments.get("tables") or bound.arguments.get("embedding_configs", ()):
                table.num_embeddings = self._capped(table.num_embeddings)
            if "zch_size" in bound.arguments:
                bound.arguments["zch_size"] = self._capped(bound.arguments["zch_size"])
            initialize(*bound.args, **bound.kwargs)

        return adjusted

    def _capped(self, rows: int) -> int:
        if not 0 < self._max_rows < rows:
            return rows
        self.is_capped = True
        _fold_ids_into(self._max_rows)
        return self._max_rows


def _is_torchrecs_module(value: object) -> bool:
    is_own = inspect.isclass(value) and value.__module__.startswith("torchrec.modules.")
    return is_own and isinstance(value, type) and issubclass(value, nn.Module)


@functools.cache
def _fold_ids_into(rows: int) -> None:
    """For the rest of the job. The ids of a smaller table stay as they are."""
    for module, (method, *names) in _ENTRANCES.items():
        for cls in (getattr(importlib.import_module(f"torchrec.{module}"), name) for name in names):
            setattr(cls, method, _folding(getattr(cls, method), rows))


def _folding(method: Callable[..., Any], rows: int) -> Callable[..., Any]:
    def folded(value: Any) -> Any:
        if is_kjt(value):
            value = copy.copy(value)
            value._values, value._jt_dict = value.values() % rows, None
        return value

    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        return method(*map(folded, args), **{name: folded(value) for name, value in kwargs.items()})

    return call
