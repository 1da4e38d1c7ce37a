"""Seeds a process of the user's trainer, notes what ends it, and starts the watcher when it imports torch."""

import faulthandler
import random
import signal
import sys
import time
from collections.abc import Collection
from types import ModuleType, TracebackType

from fxlint.verify.journal import Journal, Raised, Watch, rank_in_the_environment
from fxlint.verify.protocol import Project
from fxlint.verify.worker.after_import import after_import
from fxlint.verify.worker.counted_lines import CountedLines
from fxlint.verify.worker.errors import failed_with


def install(journal: Journal, project: Project, changed: Collection[str], watch: Watch) -> None:
    if watch.compares:
        _seed()
    faulthandler.register(signal.SIGURG, all_threads=True)
    lines, real_hook = CountedLines(journal, changed), sys.excepthook

    def note_error(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        journal.note(Raised(failed_with("command", error, project), time.time()))
        real_hook(kind, error, traceback)

    def start(torch: ModuleType) -> None:
        from fxlint.verify.worker.watcher import Watcher

        Watcher(journal, project, watch, lines).install()

    sys.excepthook = note_error
    after_import("torch", start)


def _seed() -> None:
    """Each generator as soon as it exists, so that a seed of the command's own comes later and wins."""
    seed = rank_in_the_environment()
    random.seed(seed)
    after_import("numpy.random", lambda module: module.seed(seed))
    after_import("torch", lambda module: module.manual_seed(seed))
