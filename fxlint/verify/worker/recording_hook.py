"""Starts the recorder when the user's command imports torch. A process that never does pays nothing."""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any


class _AfterTorchImport:
    def __init__(self, root: str, folder: str, max_variants: int, max_inputs: int) -> None:
        self._root = root
        self._settings = (Path(folder), max_variants, max_inputs)
        self._is_searching = False

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname != "torch" or self._is_searching:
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
                self._start()

            loader.exec_module = execute_then_record
        return spec

    def _start(self) -> None:
        from fxlint.verify.protocol import Project
        from fxlint.verify.worker.recorder import Recorder

        Recorder(Project(self._root), *self._settings).install()


def install(root: str, folder: str, max_variants: int, max_inputs: int) -> None:
    sys.meta_path.insert(0, _AfterTorchImport(root, folder, max_variants, max_inputs))
