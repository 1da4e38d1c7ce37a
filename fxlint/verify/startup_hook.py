"""Gets fxlint's code into every Python process that a user's command starts."""

import os
from pathlib import Path

from fxlint.verify.process import BOOTSTRAP

_SITECUSTOMIZE = """\
import runpy, sys
if sys.version_info >= (3, 10):
    runpy.run_path({bootstrap!r})["start_hook"]({folder!r}, {module!r}, {arguments!r})
"""


def hooked_environment(folder: Path, module: str, *arguments: object) -> dict[str, str]:
    """In it, Python first calls `install(*arguments)` of a module of the worker package. `folder` is made for that."""
    folder.mkdir()
    hook = _SITECUSTOMIZE.format(bootstrap=str(BOOTSTRAP), folder=str(folder), module=module, arguments=arguments)
    (folder / "sitecustomize.py").write_text(hook, encoding="utf-8")
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, (str(folder), os.environ.get("PYTHONPATH"))))}
