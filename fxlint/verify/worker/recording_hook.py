"""Starts the recorder when the user's command imports torch. A process that never does pays nothing."""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any


class _AfterImport:
    def __init__(self, name: str, action: Callable[[ModuleType], None]) -> None:
        self._name = name
        self._action = action
        self._is_searching = False

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(fullname)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_then_record(module: ModuleType) -> None:
                execute(module)
                self._action(module)

            loader.exec_module = execute_then_record
        return spec


def install(root: str, folder: str, max_variants: int, max_inputs: int) -> None:
    def start(torch: ModuleType) -> None:
        from fxlint.verify.protocol import Project
        from fxlint.verify.worker.recorder import Recorder

        recorder = Recorder(Project(root), Path(folder), max_variants, max_inputs)
        recorder.install()
        sys.meta_path.insert(0, _AfterImport("torch._dynamo", recorder.hide_from))
        sys.meta_path.insert(0, _AfterImport("torch.distributed.pipelining", recorder.watch_splits))

    sys.meta_path.insert(0, _AfterImport("torch", start))
