"""The way into the calls of a user's modules, hidden from torch's tracers and compilers."""

import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar

import torch
from torch.utils._python_dispatch import _disable_current_modes

from fxlint.verify.worker.after_import import after_import
from fxlint.verify.worker.values import Call

T = TypeVar("T")
OnError = Callable[[Exception], None]
Leave = Callable[[Any], None]
"""Is given the result of a call, or `RAISED`."""

RAISED = object()
_native: Any = torch._C


def intercept_calls(
    enter: Callable[[torch.nn.Module, Call], Leave | None],
    on_error: OnError,
    is_wanted: Callable[[torch.nn.Module], bool] = lambda module: True,
) -> None:
    """From now on, tell `enter` of each call of a module that no compiler makes."""
    module_class: Any = torch.nn.Module
    real_call = module_class._call_impl

    def call(module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or _native._get_tracing_state() or not is_wanted(module):
            return real_call(module, *args, **kwargs)
        leave, result = unseen(on_error, enter, module, Call(args, kwargs)), RAISED
        try:
            result = real_call(module, *args, **kwargs)
            return result
        finally:
            if leave:
                unseen(on_error, leave, result)

    module_class._call_impl = call
    hide_from_dynamo(call, is_wanted, unseen)


def hide_from_dynamo(*hooks: Callable[..., Any]) -> None:
    """Compiled as a frame of its own, a hook would use up one limit of recompilations for all models together."""

    def hide(dynamo: Any) -> None:
        codes = [hook.__code__ for hook in hooks]
        for code in codes:
            dynamo.eval_frame.skip_code(code)
            codes += [inner for inner in code.co_consts if inspect.iscode(inner)]

    after_import("torch._dynamo", hide)


def unseen(on_error: OnError, work: Callable[..., T], *arguments: object) -> T | None:
    """The result of `work`, or None if it fails. Dynamo has to be told to skip this function's own frame."""
    dynamo, jit_trace = _native._dynamo.eval_frame.set_eval_frame(None), _native._get_tracing_state()
    try:
        if jit_trace:  # Inside a dispatch mode, torch refuses even to set it as it is.
            _native._set_tracing_state(None)
        if _forbids_copies():
            return None
        with _native.DisableTorchFunction(), _disable_current_modes():
            return work(*arguments)
    except Exception as error:
        on_error(error)
        return None
    finally:
        if jit_trace:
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
