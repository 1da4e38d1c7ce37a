"""Starts the recorder when the user's command imports torch."""

from pathlib import Path
from types import ModuleType

from fxlint.verify.worker.after_import import after_import


def install(root: str, folder: str, max_variants: int, max_inputs: int) -> None:
    def start(torch: ModuleType) -> None:
        from fxlint.verify.protocol import Project
        from fxlint.verify.worker.recorder import Recorder

        recorder = Recorder(Project(root), Path(folder), max_variants, max_inputs)
        recorder.install()
        after_import("torch.distributed.pipelining", recorder.watch_splits)

    after_import("torch", start)
