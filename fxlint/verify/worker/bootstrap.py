"""Makes the worker's modules importable in an interpreter where fxlint is not installed.

Run by path. Putting fxlint's parent folder on `sys.path` would bring every package beside it into
the user's environment.
"""

import importlib.machinery
import importlib.util
import os
import sys
import types


def expose_fxlint() -> None:
    package = types.ModuleType("fxlint")
    package.__path__ = [os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))]
    sys.modules["fxlint"] = package


def start_hook(folder: str, module: str, arguments: "tuple[object, ...]") -> None:
    """Called from the `sitecustomize` in `folder`, which hides the environment's own."""
    expose_fxlint()
    importlib.import_module(f"fxlint.verify.worker.{module}").install(*arguments)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if hidden and hidden.loader:
        own = sys.modules["sitecustomize"] = importlib.util.module_from_spec(hidden)
        hidden.loader.exec_module(own)


if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036 - this is the user's interpreter, not fxlint's
        sys.exit("verification needs Python 3.10 or later")
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != os.path.dirname(os.path.abspath(__file__))]
    expose_fxlint()
    from fxlint.verify.worker.server import serve

    serve(int(sys.argv.pop()))
