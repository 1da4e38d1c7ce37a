"""Notes how each tracer in the user's trainer fares, or keeps them all from changing what runs."""

import functools
import os
import sys
import threading
from types import ModuleType
from typing import Any, NamedTuple

import torch

from fxlint.verify.journal import Journal, Traced
from fxlint.verify.protocol import Check, Project
from fxlint.verify.worker.after_import import after_import
from fxlint.verify.worker.errors import failed_with

_OF_COMPILERS = ("torch.fx.experimental.", "torch._", "torch.export.")


class Tracing(NamedTuple):
    makes_the_graph_that_runs: bool
    """A train pipeline only plans with its graph."""


class _Thread(threading.local):
    tracing: Tracing | None = None


class WatchedTracers:
    def __init__(self, journal: Journal, project: Project, is_untraced: bool) -> None:
        self._journal = journal
        self._project = project
        self._is_untraced = is_untraced
        self._thread = _Thread()

    def active(self) -> Tracing | None:
        return self._thread.tracing

    def install(self) -> None:
        tracer_class: Any = torch.fx.Tracer
        real_trace = tracer_class.trace

        @functools.wraps(real_trace)
        def trace(tracer: Any, root: Any, *args: Any, **kwargs: Any) -> Any:
            home, outer = type(tracer).__module__, self._thread.tracing
            is_pipelines = any(cls.__module__.startswith("torchrec.distributed.") for cls in type(tracer).__mro__)
            if is_pipelines and self._is_untraced:
                return torch.fx.Graph()
            is_users = not (outer or home.startswith(_OF_COMPILERS) or torch.compiler.is_compiling())
            name = getattr(root, "__name__", type(root).__name__)
            subject = f"`{name}` under the pipeline" if is_pipelines else f"`{name}`"
            self._thread.tracing = Tracing(not is_pipelines)
            try:
                graph = real_trace(tracer, root, *args, **kwargs)
            except Exception as error:
                if is_users:
                    self._note(subject, error)
                raise
            finally:
                self._thread.tracing = outer
            if is_users:
                self._note(subject)
            return graph

        tracer_class.trace = trace
        after_import("torch.export", self._watch_export)
        if self._is_untraced:
            for module in ("torch.fx", "torch.fx._symbolic_trace", "torchrec.fx.tracer"):
                after_import(module, _leave_untraced)

    def _note(self, subject: str, error: Exception | None = None) -> None:
        if error is None:
            check = Check("trace", "passed", subject)
        else:
            check = failed_with("trace", error, self._project, f"tracing {subject} stops", "trace")
        self._journal.note(Traced(subject, check))

    def _watch_export(self, module: ModuleType) -> None:
        real_export = module.export

        @functools.wraps(real_export)
        def export(*args: Any, **kwargs: Any) -> Any:
            # ONNX tries again after a failure, so only the project's own calls count.
            if not self._project.owns(os.path.realpath(sys._getframe(1).f_code.co_filename)):
                return real_export(*args, **kwargs)
            subject = f"`{type(args[0] if args else kwargs.get('mod')).__name__}` under export"
            try:
                program = real_export(*args, **kwargs)
            except Exception as error:
                self._note(subject, error)
                raise
            self._note(subject)
            return program

        vars(module)["export"] = export


def _leave_untraced(module: ModuleType) -> None:
    vars(module)["symbolic_trace"] = lambda root, *args, **kwargs: root
