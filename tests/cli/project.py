"""A scratch project, and the installed command run in it."""

import json
import os
import pty
import shutil
import subprocess
import sys
import sysconfig
import textwrap
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

REPOSITORY = Path(__file__).resolve().parents[2]
COMMAND = shutil.which("fxlint", path=sysconfig.get_path("scripts")) or "fxlint"
_AMBIENT = ("FXLINT_", "GITHUB_", "CI_PROJECT_DIR", "GIT_", "NO_COLOR", "FORCE_COLOR", "VIRTUAL_ENV", "CONDA_PREFIX")

_PACK = '''\
import os, time
from pathlib import Path
from fxlint.trace.record import Frame
from fxlint.findings import Edit, Finding, Fix, Position, Span
from fxlint.rule import Rule


def spans(file, text):
    for row, line in enumerate(file.lines, 1):
        if text in line:
            column = line.index(text) + 1
            yield Span(file.path, Position(row, column), Position(row, column + len(text)))


class Probe(Rule):
    """A rule for tests."""

    code = "TST001"
    name = "probe"

    def found(self, span, *edits, message="Probed", **fix):
        return Finding(self.code, self.name, span, message, fix=Fix("Change it", edits, **fix) if edits else None)

    def check(self, trace):
        files = {frame.scope.file.path: frame.scope.file for frame in trace.all(Frame) if not frame.scope.installed}
        return [finding for file in files.values() for finding in self.probe(file, files) or ()]

    def probe(self, file, files):
'''


class Run(NamedTuple):
    code: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()


class Project:
    def __init__(self, root):
        self.root = root
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(_AMBIENT)}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)  # Else each of the many runs compiles fxlint anew.
        self.write("pyproject.toml", "")

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def names(self):
        return sorted(path.name for path in self.root.iterdir() if path.name != ".fxlint_cache")

    def configure(self, text):
        self.write("pyproject.toml", "[tool.fxlint]\n" + text + "\n")

    def add_rule(self, body):
        """Turn on TST001, which runs `body` for each `file` of the `files` that a model's trace enters."""
        self.write("tools/probe.py", _PACK + textwrap.indent(textwrap.dedent(body), " " * 8) + "\n")
        self.configure('rule-packs = ["tools/probe.py"]\nextend-exclude = ["tools"]')
        self.env["FXLINT_TRUST_PACKS"] = "1"

    def run(self, *args, command=(COMMAND,), cwd=".", env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 300, **options}
        done = subprocess.run([*command, *map(str, args)], cwd=self.root / cwd, env=self.env | (env or {}), **options)
        return Run(done.returncode, done.stdout or b"", (done.stderr or b"").decode())

    def start(self, *args, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        return subprocess.Popen([COMMAND, *args], cwd=self.root, env=self.env, **options)

    def python(self, *args, **options):
        return self.run(*args, command=[sys.executable], **options)

    def git(self, *args, check=True):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
        run = self.run(*args, command=["git", *identity])
        assert run.code == 0 or not check, run.out + run.err
        return run

    def json(self, *args, **options):
        run = self.run("--output-format", "json", *args, **options)
        assert run.code in (0, 1), run.err
        return json.loads(run.out)

    def found(self, *args, **options):
        """Each finding as `path:CODE`."""
        return [f"{os.path.relpath(f['filename'], self.root)}:{f['code']}" for f in self.json(*args, **options)]

    def in_terminal(self, *args, **env):
        """All that the command shows when its output and errors go to a terminal."""
        screen, terminal = pty.openpty()
        env = self.env | {"TERM": "xterm-256color", **env}
        with subprocess.Popen([COMMAND, *args], cwd=self.root, env=env, stdout=terminal, stderr=terminal):
            os.close(terminal)
            shown = b""
            with suppress(OSError):
                while chunk := os.read(screen, 65536):
                    shown += chunk
        os.close(screen)
        return shown.decode()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)
