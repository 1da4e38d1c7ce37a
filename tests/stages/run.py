"""Prints what a release of torch makes of each case: `run.py [PYTHON]`."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from stages.cases import CASES


def judged(sources, python=sys.executable):
    """For each name, the verdict of the real ranks and their error."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{re.sub(r'[^a-z]', '_', name.lower())}.py" for name in sources]
        for path, source in zip(paths, sources.values(), strict=True):
            path.write_text(source)
        command = [python, Path(__file__).with_name("referee.py"), *paths]
        rows = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    return {name: tuple(json.loads(row)[1:]) for name, row in zip(sources, rows, strict=True)}


if __name__ == "__main__":
    for name, (verdict, detail) in judged({n: case.source() for n, case in CASES.items()}, *sys.argv[1:]).items():
        mark = "  " if (verdict == "ok") == (CASES[name].code is None) else "!!"
        print(mark, CASES[name].code or "clean", name, verdict, repr(detail) if verdict != "ok" else "", sep="\t")
