"""Runs a command of the user's, their tests or their trainer, on one version of the code."""

import contextlib
import functools
import hashlib
import linecache
import os
import shlex
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from fxlint.errors import UsageError
from fxlint.verify.journal import OtherCopy, Watch, read_journals
from fxlint.verify.modules import import_location
from fxlint.verify.process import innermost_place, tail_of
from fxlint.verify.protocol import Place
from fxlint.verify.startup_hook import hooked_environment
from fxlint.verify.workers import Overlay, Workers

T = TypeVar("T")

_PLUGIN = "fxlint.verify.worker.command_hook"
_NOT_FOUND = (126, 127)
_POLL_SECONDS = 0.2
_one_at_a_time = threading.Lock()
"""Two commands may want the same port, or write the same files."""


@dataclass(frozen=True)
class CommandRun:
    exit_code: int | None
    """None where fxlint ended it."""
    last_words: str
    journals: dict[str, list[Any]]
    waits_at: Place | None = None
    """The user's line at which a process stood when it was ended."""

    def entries(self, kind: type[T]) -> Iterator[T]:
        return (entry for journal in self.journals.values() for entry in journal if isinstance(entry, kind))


class UserCommand:
    """`changed` are the files in which its versions differ, by real path."""

    def __init__(self, workers: Workers, text: str, folder: Path, original: Overlay, changed: Collection[str]) -> None:
        self._workers = workers
        self._text = text
        self._folder = folder
        self._sources = sorted(file for file in changed if file.endswith(".py"))
        self._homes = dict(_homes(self._sources, original, workers.project.root))

    def run(self, overlay: Overlay, is_over: Callable[[Path], bool], watch: Watch | None = None) -> CommandRun:
        """`is_over` is asked again and again, with the folder of the journals. Raises UsageError."""
        from fxlint.verify.strays import Family

        folder = Path(tempfile.mkdtemp(dir=self._workers.scratch))
        journals, log, family = folder / "journals", folder / "output", Family(folder.name)
        journals.mkdir()
        environment = self._environment(folder, overlay, watch) | family.mark
        with _one_at_a_time, log.open("wb") as output:
            process = subprocess.Popen(
                self._text,
                shell=True,
                cwd=self._folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                exit_code = self._wait_for(process, lambda: is_over(journals))
                last_words = tail_of(log).strip().rpartition("\n")[2].strip(" =")[:200]
                if exit_code is None and watch:
                    family.request_stacks(process.pid)
            finally:
                family.end(process)
        waits_at = innermost_place(tail_of(log), self._workers.project) if exit_code is None else None
        if waits_at:
            shown = self._workers.substitutes(overlay).get(waits_at.file, waits_at.file)
            waits_at = waits_at._replace(code=linecache.getline(shown, waits_at.row).strip())
        run = CommandRun(exit_code, last_words, read_journals(str(journals)), waits_at)
        log.unlink()
        self._require_the_version_was_shown(run)
        return run

    def _environment(self, folder: Path, overlay: Overlay, watch: Watch | None) -> dict[str, str]:
        workers = self._workers
        project = workers.project.root, workers.project.import_roots
        version = workers.substitutes(overlay), self._sources, self._homes
        arguments = str(folder / "journals"), project, *version, watch and tuple(watch)
        cache = shlex.quote(f"cache_dir={folder / 'cache'}")
        environment = hooked_environment(folder / "startup", "command_hook", *arguments) | {
            "PATH": os.pathsep.join([str(workers.python.parent), *os.get_exec_path()]),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTEST_ADDOPTS": f"{os.environ.get('PYTEST_ADDOPTS', '')} -p {_PLUGIN} -o {cache}",
        }
        if watch and watch.compares:
            environment.setdefault("PYTHONHASHSEED", "0")
        return environment | workers.visible_gpus if watch else environment

    def _wait_for(self, process: "subprocess.Popen[bytes]", is_over: Callable[[], bool]) -> int | None:
        while not (is_over() or self._workers.is_interrupted):
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.wait(_POLL_SECONDS)
        return None

    def _require_the_version_was_shown(self, run: CommandRun) -> None:
        if run.exit_code in _NOT_FOUND:
            raise UsageError(f"`{self._text}` cannot be run: {run.last_words}.")
        if not run.journals and run.exit_code is not None:
            ending = f" It exited {run.exit_code}: {run.last_words}." if run.exit_code else ""
            raise UsageError(
                f"`{self._text}` started no Python that fxlint could enter. It must keep `PYTHONPATH`, as "
                f"`PYTHONPATH=$PYTHONPATH:src` does, and not pass `-I` or `-E`.{ending}"
            )
        if copy := next(run.entries(OtherCopy), None):
            raise UsageError(
                f"`{self._text}` imports `{copy.module}` from {copy.file}, which is neither version of the project's "
                "file. Install the project with `pip install -e`, or put it on `PYTHONPATH`."
            )


def after_seconds(seconds: float) -> Callable[[Path], bool]:
    """An `is_over` whose time starts when it is first asked."""
    start = functools.cache(time.monotonic)
    return lambda _: start() + seconds < time.monotonic()


def _homes(files: Collection[str], original: Overlay, root: str) -> Iterator[tuple[str, tuple[str, list[str]]]]:
    """For each file that could be installed: its module's name, and the digests by which a copy of it is known."""
    for file in files:
        folder, name = import_location(file, root)
        is_in_package = "." in name or file.endswith("__init__.py")
        if is_in_package or folder in (root, os.path.join(root, "src")):
            versions = [original[file]] if file in original else []
            versions += [Path(file).read_bytes()] if os.path.isfile(file) else []
            yield name, (file, [hashlib.sha256(content).hexdigest() for content in versions])
