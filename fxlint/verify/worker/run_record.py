"""What one process of the user's trainer computes, written to disk as it goes, so that memory does not grow."""

import contextlib
import hashlib
import itertools
import os
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn

from fxlint.verify.journal import CALLS, SAVED, WEIGHTS, Journal, append
from fxlint.verify.protocol import Project
from fxlint.verify.worker import pickling
from fxlint.verify.worker.condensing import condensed
from fxlint.verify.worker.sharding import sharded_in
from fxlint.verify.worker.unseen import RAISED, Leave
from fxlint.verify.worker.values import Leaves, flatten, outermost, snapshot, torchrec_class

_KEPT_OF_A_TENSOR = 16381
_KEPT_OF_A_PARTS_OUTPUT = 31
_MOST_PARTS = 2000
"""Of one call. They only add to an explanation."""

Unseen = Callable[..., Any]


class Event(NamedTuple):
    check: str
    step: int
    where: str
    values: Leaves
    optional: str = ""
    """The class of a module without weights, which one version may call where the other calls a function."""
    parts: dict[tuple[str, int], Leaves] = {}  # noqa: RUF012 - never changed
    """What each module returned, by its name and the number of the call, in the order of returning."""


class RunRecord:
    def __init__(self, journal: Journal, project: Project, unseen: Unseen) -> None:
        self._journal = journal
        self._project = project
        self.unseen = unseen
        self._weights: weakref.WeakKeyDictionary[nn.Module, Leaves] = weakref.WeakKeyDictionary()
        self._keepers: list[weakref.finalize[..., nn.Module]] = []
        self._numbers = itertools.count()

    def write(self, event: Event, suffix: str = CALLS) -> None:
        append(self._journal.path(suffix), pickling.dumps(event, self._project))

    def call(self, model: nn.Module, name: str, has_weights: bool, step: int, where: str) -> "CallRecord":
        if has_weights and model not in self._weights:
            weights = self._weights[model] = {}
            keeper = weakref.finalize(model, self.unseen, self._keep_weights, next(self._numbers), name, weights)
            self._keepers = [*(each for each in self._keepers if each.alive), keeper]
            self.list_weights(model)
        return CallRecord(self, model, Event("outputs", step, where, {}, "" if has_weights else name))

    def losses(self, losses: Any, step: int, where: str) -> None:
        self.write(Event("losses", step, where, _kept(losses, "the loss")))

    def saved(self, value: object, file: object) -> None:
        """Only its tensors, since a checkpoint may hold a time or a path."""
        path = file if isinstance(file, (str, os.PathLike)) else getattr(file, "name", None)
        if not isinstance(path, (str, os.PathLike)):
            return
        name = os.path.basename(path)
        leaves = dict(value.named_parameters()) if isinstance(value, nn.Module) else flatten(value, "", waits=False)
        tensors = {f"the tensor {path}": leaf for path, leaf in leaves.items() if isinstance(leaf, torch.Tensor)}
        event = Event("weights", 0, f"as saved in `{name}`", snapshot(condensed(tensors, _KEPT_OF_A_TENSOR)))
        self.write(event, f"{SAVED}-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}")

    def list_weights(self, model: nn.Module) -> None:
        """They are held for as long as the model is. `state_dict` could run hooks, and talk to other ranks."""
        if (weights := self._weights.get(model)) is None:
            return
        unsaved = {id(part._buffers.get(name)) for part in model.modules() for name in part._non_persistent_buffers_set}
        weights.clear()
        for prefix, owner in {"": model, **sharded_in(model)}.items():  # A sharded module shows its tables only so.
            for name, tensor in (*owner.named_parameters(prefix), *owner.named_buffers(prefix)):
                if id(tensor) not in unsaved and "_tensor_constant" not in name:  # which fx makes up
                    weights[f"the weight {name}"] = tensor

    def keep_all_weights(self) -> None:
        for model in list(self._weights):
            self.unseen(self.list_weights, model)
        for keeper in self._keepers:
            keeper()

    def abandon(self) -> None:
        """In a fork, the models are the parent's."""
        self._weights.clear()
        for keeper in self._keepers:
            keeper.detach()

    def _keep_weights(self, number: int, model: str, weights: Leaves) -> None:
        values = snapshot(condensed(weights, _KEPT_OF_A_TENSOR))
        self.write(
            Event("weights", 0, f"at the end, in `{model}`, model {number + 1} of the run", values),
            f"{WEIGHTS}-{number}",
        )


class CallRecord:
    def __init__(self, run: RunRecord, model: nn.Module, event: Event) -> None:
        self._run = run
        self._model = model
        self._event = event
        self._names = {id(module): name for name, module in model.named_modules() if name}
        self._calls: Counter[str] = Counter()
        self._parts: dict[tuple[str, int], Leaves] = {}

    def part_returned(self, module: nn.Module) -> Leave | None:
        name = self._names.get(id(module))
        if name is None or len(self._parts) >= _MOST_PARTS:
            return None
        self._calls[name] += 1
        key, parts = (name, self._calls[name]), self._parts

        def keep(result: Any) -> None:
            with contextlib.suppress(Exception):
                leaves = condensed(flatten(result, "", waits=False), _KEPT_OF_A_PARTS_OUTPUT)
                parts.setdefault(key, {}).update(leaves)

        def leave(result: Any) -> None:
            if result is not RAISED and not _once_awaited(result, keep, self._run.unseen):
                keep(result)

        return leave

    def finish(self, result: Any) -> None:
        run, event = self._run, self._event
        values = {"output": "an error"} if result is RAISED else _kept(result, "output")
        run.write(event._replace(values=values, parts={key: snapshot(each) for key, each in self._parts.items()}))
        run.list_weights(self._model)
        _once_awaited(result, lambda value: run.write(event._replace(values=_kept(value, "output"))), run.unseen)


def _kept(value: Any, path: str) -> Leaves:
    return snapshot(condensed(flatten(value, path, waits=False), _KEPT_OF_A_TENSOR))


def _once_awaited(result: Any, action: Callable[[Any], None], unseen: Unseen) -> bool:
    """Whether there is something to wait for. A wait is not cached, so the watcher must leave it to the command."""

    def callback(value: Any) -> Any:
        if not torch.compiler.is_compiling():
            unseen(action, value)
        return value

    awaitable_class = torchrec_class("distributed.types", "Awaitable")
    awaitables = list(outermost(result, lambda each: isinstance(each, awaitable_class))) if awaitable_class else []
    for awaitable in awaitables:
        awaitable.callbacks.append(callback)
    return bool(awaitables)
