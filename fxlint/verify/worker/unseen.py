"""Hides the recorder from torch's tracers and compilers and from `inspect`, so that it changes no result."""

import inspect
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar

import torch
from torch.utils._python_dispatch import _disable_current_modes

from fxlint.verify.worker.errors import describe

T = TypeVar("T")

_native: Any = torch._C


def unseen(work: Callable[..., T], *arguments: object) -> T | None:
    """The result of `work`, or None if it fails. Dynamo has to be told to skip this function's own frame."""
    dynamo, jit_trace = _native._dynamo.eval_frame.set_eval_frame(None), _native._get_tracing_state()
    _native._set_tracing_state(None)
    try:
        if _forbids_copies():
            return None
        with _native.DisableTorchFunction(), _disable_current_modes():
            return work(*arguments)
    except Exception as error:
        print(f"fxlint record: a call was not recorded ({describe(error)})", file=sys.stderr)
        return None
    finally:
        _native._set_tracing_state(jit_trace)
        _native._dynamo.eval_frame.set_eval_frame(dynamo)


def _forbids_copies() -> bool:
    """Under `vmap` and its kin a tensor has no data of its own, and a copy would end the capture of a CUDA graph."""
    is_capturing = torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()  # type: ignore[no-untyped-call]
    return is_capturing or _native._functorch.peek_interpreter_stack() is not None


class SignatureOfInit:
    """A `__signature__` for modules. Older Pythons would report that of the recorder's `__new__` for a subclass."""

    def __init__(self, new: Callable[..., Any]) -> None:
        self._new = new

    def __get__(self, module: object, cls: Any) -> inspect.Signature | None:
        is_plain_class = module is None and cls.__new__ is self._new and type(cls).__call__ is type.__call__
        return inspect.signature(MethodType(cls.__init__, cls)) if is_plain_class else None
