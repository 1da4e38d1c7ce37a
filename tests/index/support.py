"""A small project on disk, with what resolves its names."""

import textwrap

from fxlint.options import AnalysisOptions
from fxlint.program.symbols import Symbols
from fxlint.source.files import Files
from fxlint.source.project import Project


class Sample:
    def __init__(self, root, files):
        for name, source in {"pyproject.toml": "", **files}.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(textwrap.dedent(source), encoding="utf-8")
        self.root = root
        self.files = Files()
        self.project = Project(AnalysisOptions(), self.files)
        self.symbols = Symbols(self.project)

    def scope(self, name):
        return self.project.scope(self.root / name)

    def find(self, name, file="model.py"):
        return self.symbols.lookup(self.scope(file), name)

    def edit(self, name, source):
        self.files.replace({self.root / name: textwrap.dedent(source).encode()})

    def names(self, scopes):
        return [scope.file.path.relative_to(self.root).as_posix() for scope in scopes]
