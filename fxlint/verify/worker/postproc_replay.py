"""Tells whether the result that a pipeline has kept of a postproc is the one that `forward` would get from it now.

Its code is run again only after a sign that it may not be, and then on copies.
"""

import contextlib
import copy
import itertools
import random
import sys
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import nn

from fxlint.verify.worker.values import Call, Leaves, flatten, map_tensors, snapshot

_MOST_ITEMS = 256
_DEEPEST = 3


class Replayed(NamedTuple):
    result: Leaves
    draws: bool
    """Whether it drew random numbers."""


def settings_of(postproc: nn.Module) -> object:
    """Changes when its mode, an attribute or a buffer does. Of a large container, it covers the size and the start."""
    return [_summary(vars(part), _DEEPEST) for part in postproc.modules()]


def _summary(value: object, depth: int) -> object:
    if isinstance(value, torch.Tensor):
        return id(value), 0 if value.is_inference() else value._version
    if isinstance(value, (bool, int, float, str, bytes, type(None))):
        return repr(value)
    if not depth or isinstance(value, nn.Module) or callable(value):
        return None
    if not isinstance(value, (Mapping, list, tuple, set)):
        return _summary(getattr(value, "__dict__", None), depth)
    items = value.values() if isinstance(value, Mapping) else value
    return len(value), [_summary(item, depth - 1) for item in itertools.islice(items, _MOST_ITEMS)]


def replayed(postproc: nn.Module, call: Call) -> Replayed:
    """Without its hooks, and with every generator of random numbers left as it was."""
    call = map_tensors(call, lambda tensor: tensor.detach().clone())
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []  # type: ignore[no-untyped-call]
    with contextlib.ExitStack() as restore, torch.random.fork_rng(gpus), torch.no_grad():
        restore.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy.random"):
            restore.callback(numpy.set_state, numpy.get_state())
        before = _random_states(gpus)
        result = copy.deepcopy(postproc).forward(*call.args, **call.kwargs)
        return Replayed(result_leaves(result), _random_states(gpus) != before)


def result_leaves(result: object) -> Leaves:
    return snapshot(flatten(result, "its result", waits=False))


def _random_states(gpus: list[int]) -> object:
    states = [state.tolist() for state in (torch.get_rng_state(), *map(torch.cuda.get_rng_state, gpus))]
    numpy = sys.modules.get("numpy.random")
    return states, random.getstate(), numpy and repr(numpy.get_state()[1:3])
