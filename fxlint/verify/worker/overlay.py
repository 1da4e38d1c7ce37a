"""Shows a worker another version of some files, under their usual paths."""

import builtins
import importlib.machinery
import importlib.util
import io
import os
import pathlib
import sys
import tokenize
from collections.abc import Mapping, Sequence
from types import CodeType, ModuleType
from typing import Any


def install(substitutes: Mapping[str, str]) -> None:
    """From now on, importing or reading the real path in a key gives the content of the file in its value."""
    if not substitutes:
        return
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and os.path.realpath(file) in substitutes:
            raise RuntimeError(f"{file} is imported when Python or torch starts, so no other version can be loaded")
    _redirect_reading(substitutes)
    _redirect_imports(substitutes)
    sys.meta_path.append(_RemovedFileFinder(substitutes))


def _redirect_reading(substitutes: Mapping[str, str]) -> None:
    real_open = io.open

    def open_substitute(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if isinstance(file, (str, os.PathLike)) and set(mode) <= set("rbt"):
            file = substitutes.get(os.path.realpath(file), file)
        return real_open(file, mode, *args, **kwargs)

    # Tracebacks and `inspect.getsource` read through tokenize's own reference.
    for module, name in ((builtins, "open"), (io, "open"), (tokenize, "_builtin_open")):
        setattr(module, name, open_substitute)
    real_open_code = io.open_code  # for `runpy`, with which a spawned process runs its parent's script
    io.open_code = lambda path: real_open_code(substitutes.get(os.path.realpath(path), path))
    if accessor := getattr(pathlib, "_normal_accessor", None):  # In Python 3.10, so does pathlib.
        accessor.open = open_substitute


def _redirect_imports(substitutes: Mapping[str, str]) -> None:
    loader_class: Any = importlib.machinery.SourceFileLoader
    real_get_code = loader_class.get_code

    def get_code(loader: Any, name: str) -> CodeType | None:
        if os.path.realpath(loader.path) not in substitutes:
            code: CodeType | None = real_get_code(loader, name)
            return code
        with open(loader.path, "rb") as source:  # cached bytecode would be that of the file on disk
            return compile(source.read(), loader.path, "exec", dont_inherit=True)

    loader_class.get_code = get_code


class _RemovedFileFinder:
    """Finds the modules that this version has and the working tree lacks."""

    def __init__(self, substitutes: Mapping[str, str]) -> None:
        self._files = set(substitutes)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        for folder in path or sys.path:
            stem = os.path.join(os.path.realpath(folder), fullname.rpartition(".")[2])
            for file in (os.path.join(stem, "__init__.py"), stem + ".py"):
                if file in self._files:
                    return importlib.util.spec_from_file_location(fullname, file)
            if any(file.startswith(stem + os.sep) for file in self._files):
                namespace = importlib.machinery.ModuleSpec(fullname, None, is_package=True)
                namespace.submodule_search_locations = [stem]
                return namespace
        return None


def replace_script(substitutes: Mapping[str, str]) -> None:
    """Call while Python starts. It reads `python FILE` in C, unless an importer claims that path, as for a zip file."""
    script = sys.argv[0] if sys.argv else ""
    if not script.startswith("-") and os.path.realpath(script) in substitutes:
        for spelling in (script, os.path.join(os.getcwd(), script), os.path.abspath(script)):
            sys.path_importer_cache[spelling] = _Script()


class _Script:
    """Finds and loads `__main__`, and leaves things as they are for a plain script."""

    _START = """\
__file__, __spec__, __package__, __cached__ = __loader__.path, None, None, None
exec(__loader__.real_code())
"""

    def __init__(self) -> None:
        self.path = ""

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> importlib.machinery.ModuleSpec | None:
        if fullname != "__main__":
            return None
        self.path = sys.path.pop(0)
        if not getattr(sys.flags, "safe_path", False):
            sys.path.insert(0, os.path.dirname(os.path.realpath(self.path)))
        loader: Any = self
        return importlib.machinery.ModuleSpec(fullname, loader, origin=self.path)

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._START, "<fxlint>", "exec")

    def real_code(self) -> CodeType | None:
        sys.path_importer_cache.pop(self.path, None)
        loader = sys.modules["__main__"].__loader__ = importlib.machinery.SourceFileLoader("__main__", self.path)
        return loader.get_code("__main__")
