"""`fxlint record`: runs the user's command with the recorder in it, and keeps a bounded part of what it saw."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fxlint.errors import UsageError
from fxlint.verify.recordings import Manifest, RecordingError, read_manifest
from fxlint.verify.startup_hook import hooked_environment


@dataclass(frozen=True)
class Limits:
    variants: int
    inputs: int
    total_bytes: int


@dataclass
class RecordResult:
    exit_code: int
    kept: list[Manifest] = field(default_factory=list)
    over_limit: int = 0


def record_command(command: Sequence[str], root: Path, folder: Path, limits: Limits) -> RecordResult:
    """Raises UsageError."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UsageError(f"Recordings cannot be written to {folder}: {error.strerror}.") from None
    with tempfile.TemporaryDirectory(prefix="fxlint-record-", ignore_cleanup_errors=True) as scratch:
        incoming = Path(scratch, "incoming")
        incoming.mkdir()
        arguments = (os.path.realpath(root), str(incoming), limits.variants, limits.inputs)
        result = RecordResult(_run(command, hooked_environment(Path(scratch, "startup"), "recording_hook", *arguments)))
        try:
            _keep(incoming, folder, limits, result)
        except OSError as error:
            raise UsageError(f"Recordings cannot be written to {folder}: {error.strerror}.") from None
    return result


def _run(command: Sequence[str], environment: dict[str, str]) -> int:
    try:
        process = subprocess.Popen(command, env=environment)
    except OSError as error:
        raise UsageError(f"`{command[0]}` cannot be run: {error.strerror}.") from None
    # Ctrl-C reaches the command too. It is how a training run is cut short, so what was seen is still kept.
    # A scheduler's SIGTERM or a closed terminal's SIGHUP may come to fxlint alone, and is handed on.
    handlers = {signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN)}
    for each in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(each) != signal.SIG_IGN:
            handlers[each] = signal.signal(each, lambda number, _: process.send_signal(number))
    try:
        code = process.wait()
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)
    return code if code >= 0 else 128 - code


def _keep(incoming: Path, folder: Path, limits: Limits, result: RecordResult) -> None:
    """A class that was recorded anew loses its older recordings, once the new ones are in place."""
    new, old = _manifests(incoming), _manifests(folder)
    replayable = {(manifest.file, manifest.name) for manifest in new.values() if not manifest.problem}
    noted = {(manifest.file, manifest.name) for manifest in old.values() if not manifest.problem} | replayable
    stale = {path for path, manifest in old.items() if (manifest.file, manifest.name) in replayable}
    room = limits.total_bytes - sum(path.stat().st_size for path in old if path not in stale)
    variants: Counter[tuple[str, str, bool]] = Counter()
    # Every class gets one recording before any gets a second, and whole models come before their parts.
    for path, manifest in sorted(new.items(), key=lambda item: (item[1].order, not item[1].outermost)):
        key = (manifest.file, manifest.name, manifest.outermost)
        if variants[key] >= limits.variants or (manifest.problem and key[:2] in noted):
            continue
        if path.stat().st_size > room:
            result.over_limit += 1
            continue
        room -= path.stat().st_size
        variants[key] += 1
        noted.add(key[:2])
        partial = shutil.copyfile(path, folder / f"{path.name}.partial")
        os.replace(partial, folder / path.name)
        stale.discard(folder / path.name)
        result.kept.append(manifest)
    replaced = {(manifest.file, manifest.name) for manifest in result.kept}
    for path in stale:
        if (old[path].file, old[path].name) in replaced:
            path.unlink()


def _manifests(folder: Path) -> dict[Path, Manifest]:
    manifests = {}
    for path in sorted(folder.glob("*.zip")):
        with contextlib.suppress(RecordingError):  # not fxlint's to replace
            manifests[path] = read_manifest(path)
    return manifests
