"""`fxlint record`: runs the user's command with the recorder in it, and keeps a bounded part of what it saw."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fxlint.errors import UsageError
from fxlint.signals import on_ending
from fxlint.verify.privacy import prepare_private_folder
from fxlint.verify.recordings import Manifest, RecordingError, read_manifest
from fxlint.verify.startup_hook import hooked_environment
from fxlint.writing import WriteError, write_together

_RECORDINGS = "*-" + "[0-9a-f]" * 10 + ".zip"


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
    with _writing_to(folder):
        prepare_private_folder(folder, _RECORDINGS)
        tempfile.TemporaryFile(dir=folder).close()
    running: list[subprocess.Popen[bytes]] = []

    # A signal is how a training run is cut short, so what was seen is still kept. Ctrl-C reaches the command
    # by itself. A scheduler's SIGTERM or a closed terminal's SIGHUP may come to fxlint alone.
    def hand_on(number: int) -> None:
        if not running:
            raise KeyboardInterrupt
        if number != signal.SIGINT:
            running[0].send_signal(number)

    with on_ending(hand_on), tempfile.TemporaryDirectory("", "fxlint-record-", ignore_cleanup_errors=True) as scratch:
        incoming = Path(scratch, "incoming")
        incoming.mkdir()
        arguments = (os.path.realpath(root), str(incoming), limits.variants, limits.inputs)
        environment = hooked_environment(Path(scratch, "startup"), "recording_hook", *arguments)
        try:
            running.append(subprocess.Popen(command, env=environment))
        except OSError as error:
            raise UsageError(f"`{command[0]}` cannot be run: {error.strerror}.") from None
        code = running[0].wait()
        result = RecordResult(code if code >= 0 else 128 - code)
        with _writing_to(folder):
            _keep(incoming, folder, limits, result)
    return result


@contextlib.contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, WriteError) as error:
        raise UsageError(f"Recordings cannot be written to {folder}: {getattr(error, 'strerror', error)}.") from None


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
        write_together({folder / path.name: path.read_bytes()}, {}, private=True)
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
