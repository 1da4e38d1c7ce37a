"""The files that `fxlint record` writes. Needs only the standard library, as workers use it too.

A recording is a zip archive of `manifest.json`, `constructor.pickle`, `input-N.pickle` and, for a model that was cut
into stages, `split.pickle`. The manifest can be read without running anything.
"""

import json
import os
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

FORMAT_VERSION = 1
MEGABYTE = 1 << 20
MAX_RECORDING_BYTES = 16 * MEGABYTE
"""Of one recording, unpacked. It bounds reading as well as writing."""


class RecordingError(Exception):
    """A recording that is damaged, too large, or of another version."""


@dataclass(frozen=True)
class Manifest:
    file: str
    """The file that defines the class, relative to the project root."""
    name: str
    outermost: bool
    """Whether the module was called from outside any other module of the project."""
    order: int
    """How many other constructions of the class the process had recorded before."""
    import_roots: Sequence[str] = ()
    """The project's folders that were on `sys.path`, relative to the project root."""
    parts: Sequence[str] = ()
    """The project's files that define a module within this one, likewise."""
    dtype: str = ""
    problem: str = ""
    """Why there is nothing to replay, if so."""


def write_recording(
    path: Path, manifest: Manifest, constructor: bytes, inputs: Sequence[bytes], split: bytes = b""
) -> None:
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("manifest.json", json.dumps({"version": FORMAT_VERSION, **asdict(manifest)}, indent=2))
        archive.writestr("constructor.pickle", constructor)
        for index, call in enumerate(inputs):
            archive.writestr(f"input-{index}.pickle", call)
        if split:
            archive.writestr("split.pickle", split)
    os.replace(partial, path)


def read_manifest(path: Path) -> Manifest:
    try:
        fields = json.loads(_members(path, "manifest")[0])
        version = fields.pop("version")
        if version != FORMAT_VERSION:
            raise RecordingError(f"{path} has format version {version}, and this fxlint reads {FORMAT_VERSION}")
        manifest = Manifest(**fields)
        texts = (
            manifest.file,
            manifest.name,
            manifest.dtype,
            manifest.problem,
            *manifest.import_roots,
            *manifest.parts,
        )
        if not all(isinstance(text, str) for text in texts) or not isinstance(manifest.order, int):
            raise TypeError("a field has the wrong type")
        return manifest
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        raise RecordingError(f"{path} has no valid manifest ({error})") from error


def read_pickles(path: Path) -> tuple[bytes, list[bytes]]:
    """The pickled constructor call and forward calls."""
    return _members(path, "constructor")[0], _members(path, "input-")


def read_split(path: Path) -> bytes:
    """The mode and the options of a call of `pipeline()`, pickled, or nothing."""
    return b"".join(_members(path, "split"))


def _members(path: Path, prefix: str) -> list[bytes]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_RECORDING_BYTES + MEGABYTE:
                raise RecordingError(f"{path} is larger than a recording can be")
            return [archive.read(name) for name in archive.namelist() if name.startswith(prefix)]
    except RecordingError:
        raise
    except Exception as error:  # zipfile lets the errors of each decompressor through
        raise RecordingError(f"{path} cannot be read ({error})") from error
