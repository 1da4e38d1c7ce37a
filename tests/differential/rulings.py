"""Asks the referee's process for rulings, and caches them by the hash of the source."""

import json
import math
import os
import subprocess
import sys
from dataclasses import dataclass, field
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

REFEREE = Path(__file__).with_name("referee.py")


@dataclass
class Ruling:
    """What really happens to one model."""

    failure: str | None
    """One of wrong result, crash, trace error, and does not run (not even eagerly)."""
    detail: str
    pipelined: dict[str, bool] = field(default_factory=dict)
    fragile: bool = False
    eager: dict[str, list] = field(default_factory=dict)

    @property
    def verdict(self):
        if self.failure:
            return self.failure
        if not all(self.pipelined.values()):
            return "not pipelined"
        return "fragile" if self.fragile else "ok"

    def __str__(self):
        left_out = ", ".join(name for name, pipelined in self.pipelined.items() if not pipelined)
        detail = self.detail if self.failure else left_out
        return f"{self.verdict} ({detail})" if detail else self.verdict

    def is_worse_than(self, before):
        if self.failure or before.failure:
            return not before.failure
        lost = any(was and not self.pipelined.get(name) for name, was in before.pipelined.items())
        return lost or (self.fragile and not before.fragile)

    def eager_changes(self, before):
        return [aspect for aspect, was in before.eager.items() if not _same(was, self.eager[aspect])]


def _same(old, new):
    return len(old) == len(new) and all(
        a == b if isinstance(a, str) else math.isclose(a, b, rel_tol=1e-4, abs_tol=1e-5)
        for a, b in zip(old, new, strict=True)
    )


class Referee:
    """A context manager. The process starts at the first model that the cache does not hold."""

    def __init__(self, cache):
        cache.mkdir(parents=True, exist_ok=True)
        self._cache = cache
        self._salt = f"{version('torch')} {version('torchrec')}".encode() + REFEREE.read_bytes()
        self._process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.kill()
            self._process.communicate()

    def judge(self, folder, model):
        digest = sha256(self._salt)
        for path in (folder / "batches.py", *model.paths(folder)):
            digest.update(path.name.encode() + b"\0" + path.read_bytes() + b"\0")
        entry = self._cache / f"{digest.hexdigest()}.json"
        try:
            return Ruling(**json.loads(entry.read_text()))
        except (OSError, ValueError):
            answer = self._ask(folder, model.module)
        entry.write_text(answer)
        return Ruling(**json.loads(answer))

    def _ask(self, folder, module):
        if self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, str(REFEREE)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                env={**os.environ, "OMP_NUM_THREADS": "1"},
            )
        print(json.dumps([str(folder), module]), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        if not answer:
            raise RuntimeError(f"the referee exited with status {self._process.wait()} on {module} in {folder}")
        return answer
