"""Spreads files over worker processes."""

import gc
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from fxlint.engine import problems
from fxlint.engine.checking import FileChecker, failure, manual_garbage_collection, size_of
from fxlint.engine.order import by_shared_imports
from fxlint.engine.outcome import Outcome, Task
from fxlint.engine.shares import Shares
from fxlint.source.limits import usable_cores
from fxlint.source.search import WordSearch

_BYTES_WORTH_A_WORKER = 512 * 2**10
"""Each worker parses the base classes and helpers that its files share, so a small share does not pay."""
_BYTES_WORTH_ORDERING = 4 * 2**20
_BYTES_WORTH_AN_INDEX = 16 * 2**20
_MAX_BATCH = 4
_FORKS = sys.platform == "linux"


class _Worker(NamedTuple):
    checker: FileChecker
    batches: list[list[Task]]
    shares: Shares
    number: int


_worker: _Worker


def check_all(tasks: Sequence[Task], overlay: Mapping[Path, bytes], jobs: int | None) -> Iterator[tuple[Task, Outcome]]:
    """Outcomes in no particular order. With `jobs` None, there are as many workers as cores and work allow."""
    size = sum(size_of(path) for path, _ in tasks)
    jobs = min(usable_cores(), size // _BYTES_WORTH_A_WORKER) if jobs is None else jobs
    if size > _BYTES_WORTH_ORDERING:
        tasks = [tasks[index] for index in by_shared_imports([path for path, _ in tasks], overlay)]
    with manual_garbage_collection():
        if min(jobs, len(tasks)) > 1:
            yield from _in_workers(tasks, overlay, min(jobs, len(tasks)))
        else:
            yield from _in_this_process(tasks, overlay)


def _in_this_process(tasks: Sequence[Task], overlay: Mapping[Path, bytes]) -> Iterator[tuple[Task, Outcome]]:
    checker = FileChecker(overlay)
    return ((task, checker.check(*task)) for task in tasks)


def _in_workers(tasks: Sequence[Task], overlay: Mapping[Path, bytes], jobs: int) -> Iterator[tuple[Task, Outcome]]:
    pending = dict.fromkeys(tasks)
    batch_size = max(1, min(_MAX_BATCH, len(tasks) // (4 * jobs)))
    while pending:
        for task, outcome in _until_a_worker_dies(list(pending), overlay, jobs, batch_size):
            del pending[task]
            yield task, outcome
        if pending and jobs == 1:
            task = next(iter(pending))
            del pending[task]
            yield task, failure(problems.crash(task[0], [("", "the death of its process, perhaps for lack of memory")]))
        # One file at a time shows which of them ends its worker.
        jobs = batch_size = 1


def _until_a_worker_dies(
    tasks: list[Task], overlay: Mapping[Path, bytes], jobs: int, batch_size: int
) -> Iterator[tuple[Task, Outcome]]:
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    context = get_context("fork" if _FORKS else "spawn")
    batches = [tasks[start : start + batch_size] for start in range(0, len(tasks), batch_size)]
    try:
        shares = Shares(len(batches), jobs, context)
        given = batches, shares, dict(overlay), _shared_search(tasks, overlay) if _FORKS else None
        pool = ProcessPoolExecutor(jobs, context, initializer=_start_worker, initargs=given)
    except (OSError, NotImplementedError):  # Some sandboxes have no semaphores.
        yield from _in_this_process(tasks, overlay)
        return
    try:
        for index, outcomes in pool.map(_check_next_batch, range(len(batches))):
            yield from zip(batches[index], outcomes, strict=True)
    except BrokenExecutor:
        pass
    finally:
        pool.shutdown(cancel_futures=True)


def _shared_search(tasks: list[Task], overlay: Mapping[Path, bytes]) -> WordSearch:
    """In a large project every worker would come to index the words, so that is done once for all."""
    return WordSearch(overlay)


def _start_worker(
    batches: list[list[Task]], shares: Shares, overlay: Mapping[Path, bytes], search: WordSearch | None
) -> None:
    from multiprocessing import parent_process
    from threading import Thread

    def end_with_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    global _worker
    gc.disable()
    _worker = _Worker(FileChecker(overlay, search), batches, shares, shares.join())
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    Thread(target=end_with_parent, daemon=True).start()


def _check_next_batch(_: int) -> tuple[int, list[Outcome]]:
    index = _worker.shares.take(_worker.number)
    return index, [_worker.checker.check(*task) for task in _worker.batches[index]]
