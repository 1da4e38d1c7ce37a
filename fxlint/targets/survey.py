"""Finds, in the text alone, the files that own a project's targets. A false match costs only time."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from fxlint.budget import MAX_ENTRY_BYTES
from fxlint.coverage import Owners, Survey, Wrapper
from fxlint.knowledge import entry_points, libraries
from fxlint.options import Target
from fxlint.source.dependencies import Dependencies
from fxlint.source.discovery import is_test_file
from fxlint.source.search import WordSearch, searchable

PIPELINE_WORDS = sorted(name.rpartition(".")[2] for name in libraries.PIPELINES)
TRACING_WORDS = sorted({name.rpartition(".")[2] for name in entry_points.TAKING_A_MODEL})
_NAMES_A_TRACER = re.compile(
    "|".join([*filter(str.islower, TRACING_WORDS), r"\w\.Tracer", r"import (?:\([^)]*|.*)\bTracer", r"import \*"])
)
_DEFINITION = re.compile(r"^(def|class) (\w+)(.*(?:\n(?:[ \t)#].*|(?=\n)))*)", re.M)
_PROSE = re.compile(r'"""[^"]*(?:"(?!"")[^"]*)*"""|(?<=\s)#[^\n]*')
_IMPORT = re.compile(r"import (?:\([^)]*\)|.*)")
_RENAMED = re.compile(r"(\w+) as (\w+)")
_USE_BEHIND, _USE_AHEAD = re.compile(r"(?<!def )(?<!class )\b"), re.compile(r"[(\[)\n,]")
_WORD = re.compile(r"\w+")
_METHOD_OF_CHILD = re.compile(r"self\.(\w+)\.(\w+)\(")
_INITIALIZER = re.compile(r"def __init__\((.*?)\)(?: -> None)?:(.*?)(?=\n    def |\Z)", re.S)
_CLASS = re.compile(r"class (\w+)(?:\[[^(]*\])?\(([^:]*)\):")


class Surveyor:
    """Notes in `dependencies` all that it reads."""

    def __init__(self, top: Path, overlay: Mapping[Path, bytes], search: WordSearch) -> None:
        self.dependencies = Dependencies()
        self._top = top
        self._overlay = overlay
        self._search = search
        self._is_test = cache(partial(is_test_file, root=top))
        self._sources: dict[Path, str] = {}
        self._texts: dict[Path, str] = {}

    def owners(self, declared: Sequence[Target]) -> Owners:
        if not declared:
            survey = self.survey()
            return Owners(survey, tuple(survey.entries))
        shared = self._definers(each for target in declared for each in (target.root, *target.references()))
        return Owners(Survey(_names(self._pipeline_files())), _names(shared | self._heirs(declared)), _names(shared))

    def survey(self) -> Survey:
        functions = [word for word in TRACING_WORDS if word.islower()]
        near = {path for path in self._files_with_any(["fx", *functions]) if _NAMES_A_TRACER.search(self._raw(path))}
        tracing = self._handing_over(TRACING_WORDS, near)
        uses_torchrec = bool(self._files_with("torchrec"))
        wrappers = self._wrappers(tracing, uses_torchrec) if uses_torchrec or tracing else ()
        near = {path for path in self._files_with("pipelining") if names_pipelining(self._raw(path))}
        tracing |= self._handing_over(["pipeline"], near)
        return Survey(_names(self._pipeline_files()), _names(tracing), tuple(wrappers))

    def _pipeline_files(self) -> set[Path]:
        near = self._files_with("torchrec")
        found = self._handing_over(PIPELINE_WORDS, near)
        for path in near:
            if self._has(path, "def progress(") and is_pipeline_copy(self._text(path)):
                classes = [name for kind, name, _ in _DEFINITION.findall(self._text(path)) if kind == "class"]
                found |= self._handing_over(classes, self._may_import(path))
        return found

    def _definers(self, references: Iterable[str]) -> set[Path]:
        """The files that may define what is named."""
        names = [re.split("[:.]", each.rpartition(":")[2])[0] for each in references]
        return {
            path
            for name in names
            for path in self._files_with(name, with_tests=True)
            if re.search(rf"^[ \t]*(?:class|def) {name}\b|^{name} = ", self._text(path), re.M)
        }

    def _heirs(self, targets: Iterable[Target]) -> set[Path]:
        """The files that may define a subclass that a declared target stands for."""
        bases = (each for target in targets for each in [*target.references(), *[target.root] * target.with_subclasses])
        names = list(dict.fromkeys(re.split("[:.]", each)[-1] for each in bases))
        heirs = defaultdict[str, list[tuple[str, Path]]](list)
        for path in self._files_with("class") if names else ():
            text = self._raw(path)
            renamed = (
                {new: old for old, new in _RENAMED.findall(" ".join(_IMPORT.findall(text)))} if " as " in text else {}
            )
            for cls, written in _CLASS.findall(text):
                for base in _WORD.findall(written):
                    heirs[renamed.get(base, base)].append((cls, path))
        for name in names:
            names += [cls for cls in dict(heirs[name]) if cls not in names]
        return {path for name in names for _, path in heirs[name]}

    def _handing_over(self, words: Sequence[str], among: set[Path]) -> set[Path]:
        """The files that use one of some names, or a function or class of the project that does."""
        found: set[Path] = set()
        pending = [(set(words), among)]
        seen: set[tuple[Path, str]] = set()
        for wanted, near in pending:
            for path, names in self._users(wanted, near, found if seen else None).items():
                found.add(path)
                # A model is built lazily, so a tracer in its constructor is no reason to run its builders.
                definitions = (each for each in _DEFINITION.findall(self._text(path)) if "def forward(" not in each[2])
                new = {name for _, name, body in definitions if (path, name) not in seen and _uses(names, body)}
                seen.update((path, name) for name in new)
                pending += [(new, self._may_import(path) & self._files_with_any(new))] if new else []
        return found

    def _users(self, wanted: set[str], near: set[Path], earlier: set[Path] | None) -> dict[Path, set[str]]:
        """Each with the names that it has for what is wanted. What much of a project uses is no wrapper of a tracer."""
        if earlier is not None and sum(self._search.size(self._top, path) for path in near | earlier) > MAX_ENTRY_BYTES:
            return {}
        users = {}
        for path in sorted(near):
            present = {word for word in wanted if self._has(path, word)}
            names = _with_other_names(present, self._text(path)) if present else present
            if _uses(names, _IMPORT.sub("", self._text(path)) if names else ""):
                users[path] = names
        return users

    def _may_import(self, path: Path) -> set[Path]:
        package = path.parent / "__init__.py"
        is_exported = package in self._files_with(path.stem) or path == package
        return {path} | self._files_with_any([path.stem, path.parent.name] if is_exported else [path.stem])

    def _wrappers(self, tracing: set[Path], uses_torchrec: bool) -> Iterator[Wrapper]:
        """Without TorchRec, only those that a file which traces names."""
        named = {word for path in tracing for word in _WORD.findall(self._text(path))}
        paths = (each for each in self._files_with("forward") if uses_torchrec or each in tracing or each.stem in named)
        for path in sorted(each for each in paths if _METHOD_OF_CHILD.search(self._raw(each))):
            for kind, name, body in _DEFINITION.findall(self._text(path)):
                is_traced = name in named and any(_uses({name}, self._text(each)) for each in tracing)
                if kind == "class" and (uses_torchrec or is_traced):
                    yield from (Wrapper(str(path), name, *found, is_traced) for found in _any_modules(body))

    def _files_with_any(self, words: Iterable[str]) -> set[Path]:
        return set().union(*map(self._files_with, words))

    def _files_with(self, word: str, with_tests: bool = False) -> set[Path]:
        found = self.dependencies.searches[self._top, word] = self._search.files_with(self._top, word)
        return {path for path in found if with_tests or not self._is_test(path)}

    def _has(self, path: Path, part: str) -> bool:
        return part in self._raw(path)

    def _raw(self, path: Path) -> str:
        if path not in self._sources:
            self.dependencies.files.add(path)
            text = searchable(path, self._overlay.get(path)).decode(errors="replace")
            self._sources[path] = text.replace("\r\n", "\n")
        return self._sources[path]

    def _text(self, path: Path) -> str:
        if path not in self._texts:
            self._texts[path] = _PROSE.sub("", self._raw(path))
        return self._texts[path]


def _uses(names: set[str], text: str) -> bool:
    """Whether a text calls one of some names, derives from it or passes it on."""
    for name in names:  # A pattern for each name would take longer to compile than this takes to search.
        start = text.find(name)
        while start >= 0:
            end = start + len(name)
            if _USE_AHEAD.match(text, end) and _USE_BEHIND.match(text, start):
                return True
            start = text.find(name, end)
    return False


def names_pipelining(text: str) -> bool:
    return "distributed.pipelining" in text or "import pipelining" in text


def is_pipeline_copy(text: str) -> bool:
    """Whether a file that traces may be a project's own copy of TorchRec's train pipeline."""
    return "ShardedModule" in text and "def progress(" in text


def _with_other_names(names: set[str], text: str) -> set[str]:
    is_renamed = any(f"{name} as " in text for name in names)
    return names | {new for old, new in (_RENAMED.findall(text) if is_renamed else ()) if old in names}


def _any_modules(cls: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each parameter that may be any module, with the methods of its own that the class calls while it runs."""
    initializer = _INITIALIZER.search(cls) if "def forward(" in cls else None
    if initializer is None:
        return
    calls = _METHOD_OF_CHILD.findall(cls[: initializer.start()] + cls[initializer.end() :])
    for attribute in dict.fromkeys(attribute for attribute, _ in calls):
        methods = {method for each, method in calls if each == attribute} - libraries.MODULE_METHODS - {"forward"}
        kept = methods and re.search(rf"self\.{attribute}(?::[^=\n]*)? = (\w+)\s", initializer[2])
        if kept and re.search(rf",\s*{kept[1]}(?:: *['\"]?(?:[\w.]*\.)?Module['\"]?)?\s*(?:,|$)", initializer[1]):
            yield kept[1], tuple(sorted(methods))


def _names(paths: set[Path]) -> tuple[str, ...]:
    return tuple(sorted(map(str, paths)))
