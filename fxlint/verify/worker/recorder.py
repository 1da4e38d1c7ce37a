"""Runs inside the command given to `fxlint record`, and keeps how its modules are built and called."""

import functools
import hashlib
import inspect
import os
import pickle
import sys
import threading
import weakref
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from fxlint.verify.protocol import Project
from fxlint.verify.recordings import MAX_RECORDING_BYTES, Manifest, write_recording
from fxlint.verify.worker import pickling
from fxlint.verify.worker.errors import describe
from fxlint.verify.worker.loading import classes_of, defining_file
from fxlint.verify.worker.unseen import RAISED, Leave, SignatureOfInit, hide_from_dynamo, intercept_calls, unseen
from fxlint.verify.worker.values import Call, count_rows, take_rows

_ROWS_OF_LARGE_BATCH = (32, 8, 2)
_CALLS_EXAMINED = 50
"""For each recording. A long run that repeats one batch then stops paying for the search for another."""


@dataclass
class _Recording:
    manifest: Manifest
    path: Path
    constructor: bytes
    inputs: list[bytes] = field(default_factory=list)
    calls: int = 0
    split: bytes = b""


class _ThreadState(threading.local):
    depth = 0


class Recorder:
    def __init__(self, project: Project, folder: Path, max_variants: int, max_inputs: int) -> None:
        self._project = project
        self._folder = folder
        self._max_variants = max_variants
        self._max_inputs = max_inputs
        self._input_limit = MAX_RECORDING_BYTES // 2 // max_inputs
        self._constructors: dict[int, bytes | str] = {}
        """By the id of a live module: its pickled constructor call, or why there is none."""
        self._recordings: dict[tuple[type, bool, bytes | str], _Recording] = {}
        self._variants: Counter[tuple[str, str, bool]] = Counter()
        self._thread = _ThreadState()
        self._lock = threading.RLock()

    def install(self) -> None:
        module_class: Any = torch.nn.Module
        real_setstate = module_class.__setstate__

        # Unlike `__init__`, `__new__` sees the arguments of the outermost constructor, whatever the class.
        def new(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_dynamo_compiling():
                return object.__new__(cls)
            inherited = super(module_class, cls).__new__
            module = inherited(cls) if inherited is object.__new__ else inherited(cls, *args, **kwargs)
            unseen(_complain, self._note_construction, module, args, kwargs)
            return module

        def setstate(module: torch.nn.Module, state: Any) -> None:
            if id(module) in self._constructors:
                self._constructors[id(module)] = "it was copied or unpickled, and not built by its constructor"
            real_setstate(module, state)

        module_class.__new__ = staticmethod(new)
        if sys.version_info < (3, 12):
            module_class.__signature__ = SignatureOfInit(new)
        module_class.__setstate__ = setstate
        hide_from_dynamo(new, setstate)
        intercept_calls(self._enter, _complain, lambda module: id(module) in self._constructors)

    def _enter(self, module: torch.nn.Module, call: Call) -> Leave:
        seen = self._observe(module, call)
        # A module that cannot be replayed leaves its children to stand for it.
        nesting = isinstance(self._constructors[id(module)], bytes)
        self._thread.depth += nesting

        def leave(result: object) -> None:
            self._thread.depth -= nesting
            if seen and result is not RAISED:  # Tests also pass inputs that are meant to be refused.
                self._keep(*seen)

        return leave

    def watch_splits(self, package: Any) -> None:
        """A model that is cut into stages may never be called whole, so its example stands for a call."""
        real = package.pipeline

        @functools.wraps(real)
        def pipeline(*args: Any, **kwargs: Any) -> Any:
            options = dict(inspect.signature(real).bind(*args, **kwargs).arguments)
            module, call = (
                options.pop("module"),
                Call(tuple(options.pop("mb_args")), options.pop("mb_kwargs", {}) or {}),
            )
            if id(module) in self._constructors:
                with self._lock:
                    self._note_split(module, call, options)
            return real(*args, **kwargs)

        package.pipeline = pipeline

    def _note_split(self, module: torch.nn.Module, example: Call, options: dict[str, Any]) -> None:
        self._recording_for(module)
        if recording := self._recordings.get((type(module), True, self._constructors[id(module)])):
            try:
                recording.split = self._dumps((module.training, options), self._input_limit)
            except Exception as error:
                print(
                    f"fxlint record: the split of a `{recording.manifest.name}` cannot be kept ({describe(error)})",
                    file=sys.stderr,
                )
            recording.inputs.clear()  # Verification takes the first input for the example.
            if stored := self._store(recording, example):
                self._keep(recording, stored)

    def _note_construction(self, module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if torch.compiler.is_compiling() or not self._project.owns(defining_file(type(module))):
            return
        constructor: bytes | str
        try:
            constructor = self._dumps((type(module), args, kwargs), MAX_RECORDING_BYTES // 2)
        except Exception as error:
            constructor = f"its constructor call cannot be stored ({describe(error)})"
        self._constructors[id(module)] = constructor
        weakref.finalize(module, self._constructors.pop, id(module), None)

    def _dumps(self, value: Any, limit: int) -> bytes:
        return pickling.dumps(value, self._project, limit, self._constructor_of)

    def _constructor_of(self, module: torch.nn.Module) -> bytes:
        constructor = self._constructors.get(id(module), "it was built before recording began")
        if isinstance(constructor, str):
            raise pickle.PicklingError(f"it holds a `{type(module).__name__}`, and {constructor}")
        return constructor

    def _observe(self, module: torch.nn.Module, call: Call) -> tuple[_Recording, bytes | str] | None:
        """What to keep of a call, if it returns."""
        with self._lock:
            recording = self._recording_for(module)
            stored = self._store(recording, call) if recording else None
        return (recording, stored) if recording and stored else None

    def _recording_for(self, module: torch.nn.Module) -> _Recording | None:
        cls, outermost, constructor = type(module), self._thread.depth == 0, self._constructors[id(module)]
        key = (cls, outermost, constructor)
        if key not in self._recordings:
            file = os.path.relpath(defining_file(cls), self._project.root)
            order = self._variants[file, cls.__qualname__, outermost]
            if order >= self._max_variants:
                return None
            self._recordings[key] = self._begin(module, Manifest(file, cls.__qualname__, outermost, order))
        recording = self._recordings[key]
        recording.calls += 1
        return recording if recording.calls <= _CALLS_EXAMINED and len(recording.inputs) < self._max_inputs else None

    def _begin(self, module: torch.nn.Module, manifest: Manifest) -> _Recording:
        constructor, root = self._constructors[id(module)], self._project.root
        folders = dict.fromkeys(os.path.realpath(entry) for entry in sys.path)
        dtypes = {str(p.dtype).removeprefix("torch.") for p in module.parameters() if p.is_floating_point()}
        manifest = replace(
            manifest,
            import_roots=[os.path.relpath(f, root) for f in folders if self._project.owns(os.path.join(f, "_"))],
            parts=sorted({os.path.relpath(file, root) for file, _ in classes_of(module, self._project)}),
            dtype=dtypes.pop() if len(dtypes) == 1 else "",
            problem=constructor if isinstance(constructor, str) else "",
        )
        pickled = b"" if isinstance(constructor, str) else constructor
        digest = hashlib.sha256(f"{manifest.file} {manifest.outermost}".encode() + pickled).hexdigest()[:10]
        return _Recording(manifest, self._folder / f"{type(module).__name__}-{digest}.zip", pickled)

    def _store(self, recording: _Recording, call: Call) -> bytes | str | None:
        """The pickled call, or why it cannot be stored. None for a call that is not worth keeping."""
        if recording.manifest.problem:
            return recording.manifest.problem if recording.calls == 1 else None
        try:
            return self._dumps_shrinking(call)
        except pickling.NotRealData:
            return None
        except Exception as error:
            return None if recording.inputs else f"its input cannot be stored ({describe(error)})"

    def _dumps_shrinking(self, call: Call) -> bytes:
        for rows in _ROWS_OF_LARGE_BATCH:
            try:
                return self._dumps(tuple(call), self._input_limit)
            except pickling.TooLarge:
                call = take_rows(call, list(range(min(rows, count_rows(call) or 0))))
        return self._dumps(tuple(call), self._input_limit)

    def _keep(self, recording: _Recording, stored: bytes | str) -> None:
        with self._lock:
            manifest = recording.manifest
            if isinstance(stored, str):
                manifest = replace(manifest, problem=stored)
            elif stored in recording.inputs or len(recording.inputs) >= self._max_inputs:
                return
            else:
                recording.inputs.append(stored)
                self._variants[manifest.file, manifest.name, manifest.outermost] += len(recording.inputs) == 1
            try:
                write_recording(recording.path, manifest, recording.constructor, recording.inputs, recording.split)
            except OSError as error:
                print(f"fxlint record: cannot write {recording.path}: {error.strerror}", file=sys.stderr)


def _complain(error: Exception) -> None:
    print(f"fxlint record: a call was not recorded ({describe(error)})", file=sys.stderr)
