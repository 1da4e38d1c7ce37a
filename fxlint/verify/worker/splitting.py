"""Has torch.distributed.pipelining cut a model as its project does, and learns where the cuts fall."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from torch import nn

from fxlint.verify.protocol import Place
from fxlint.verify.recordings import read_split
from fxlint.verify.worker import pickling
from fxlint.verify.worker.devices import seed
from fxlint.verify.worker.loading import resolve_factory
from fxlint.verify.worker.reference import Replay
from fxlint.verify.worker.values import Call, copy_to, count_rows, map_tensors, tensors_in


class Cut(NamedTuple):
    name: str
    """As in "the cut before `layers.2`"."""
    module: str = ""
    place: Place | None = None


class Handed(NamedTuple):
    """What `pipeline()` was called with."""

    module: nn.Module
    example: Call
    spec: dict[str, Any]
    has_policy: bool = False


class _Seen(BaseException):
    """Ends a split at the door of `pipeline()`, which would change the model."""


def pipelining() -> Any:
    import torch.distributed.pipelining

    return torch.distributed.pipelining


class Splitter:
    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        self.job, self.device = replay.subject.job, replay.subject.device
        self._example = copy_to(replay.calls[next(iter(replay.reference.observations)).call_index], self.device)
        self.rows = count_rows(self._example) or 1
        self._split = self._chosen_split()

    def captured(self) -> tuple[Any, bool]:
        """A new model's `Pipe`, and whether the split left both in training mode."""
        model = self._replay.model()
        seed(0)
        pipe = self._split(model, self._example)
        if not isinstance(pipe, pipelining().Pipe):
            raise TypeError(f"`split` returned {type(pipe).__name__}, and not the `Pipe` that `pipeline()` gives")
        return pipe, model.training and pipe.training

    def handed(self) -> Handed:
        """A new model that is still whole, after all that the split does to it before `pipeline()`."""
        model, found = self._replay.model(), []

        def stop(frame: FrameType) -> None:
            given = frame.f_locals
            example = Call(tuple(given["mb_args"]), given["mb_kwargs"] or {})
            found.append(Handed(given["module"], example, given["split_spec"] or {}, bool(given["split_policy"])))
            raise _Seen

        seed(0)
        with contextlib.suppress(_Seen), _watching(pipelining().pipeline, stop):
            self._split(model, self._example)
        return found[0] if found else Handed(self._replay.model(), self._example, {}, has_policy=True)

    def batch(self, handed: Handed, micro_batches: int, draw: int) -> Call:
        """In the form of the example that `pipeline()` was given, where that was made of the factory's."""
        call = copy_to(self._replay.subject.call_of_size(self.rows * micro_batches, draw), self.device)
        larger = dict(zip(map(id, tensors_in(self._example)), tensors_in(call), strict=False))
        is_rearranged = all(id(tensor) in larger for tensor in tensors_in(handed.example))
        return map_tensors(handed.example, lambda tensor: larger[id(tensor)]) if is_rearranged else call

    def _chosen_split(self) -> Callable[[nn.Module, Call], Any]:
        recipe, project = self.job.recipe, self.job.project
        if recipe.split:
            own = resolve_factory(recipe.split, project)
            return lambda model, call: own(model, call.args or call.kwargs)
        recorded = recipe.recording and read_split(Path(recipe.recording))
        declared = {name: pipelining().SplitPoint[point] for name, point in self.job.conditions.split_spec or ()}
        training, options = (
            pickling.loads(recorded, project, self.device)
            if recorded
            else (self.job.conditions.training is not False, {"split_spec": declared})
        )
        return lambda model, call: pipelining().pipeline(model.train(training), call.args, call.kwargs, **options)


@contextlib.contextmanager
def announcing_cuts(handed: Handed, announce: Callable[[Cut], None]) -> Iterator[None]:
    """While the whole model runs, tell of each place at which its graph is cut."""
    patches = contextlib.ExitStack()
    for name, point in handed.spec.items():
        module, is_before = handed.module.get_submodule(name), point is pipelining().SplitPoint.BEGINNING
        cut = Cut(f"the cut {'before' if is_before else 'after'} `{name}`", name)
        patches.callback(setattr, module, "forward", module.forward)
        module.forward = _announcing(module.forward, functools.partial(announce, cut), is_before)

    def by_hand(frame: FrameType) -> None:
        caller = frame.f_back or frame
        place = Place(os.path.realpath(caller.f_code.co_filename), caller.f_lineno, caller.f_code.co_name, "")
        announce(Cut(f"the `pipe_split()` in `{place.function}`", place=place))

    with patches, _watching(pipelining().pipe_split, by_hand):
        yield


def _announcing(forward: Callable[..., Any], announce: Callable[[], None], is_before: bool) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if is_before:
            announce()
        result = forward(*args, **kwargs)
        if not is_before:
            announce()
        return result

    return call


@contextlib.contextmanager
def _watching(function: Any, on_call: Callable[[FrameType], None]) -> Iterator[None]:
    """Sees the calls of a function under whatever name it was imported."""

    def profile(frame: FrameType, event: str, _: object) -> None:
        if frame.f_code is function.__code__ and event == "call":
            on_call(frame)

    sys.setprofile(profile)
    try:
        yield
    finally:
        sys.setprofile(None)
