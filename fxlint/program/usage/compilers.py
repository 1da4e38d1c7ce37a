"""Whether the project may hand a function to TorchScript, `jit.trace` or `torch.compile`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from fxlint.budget import Exhausted
from fxlint.index.imports import graph_around
from fxlint.index.search import files_with_any, passing_paths
from fxlint.index.units import Unit, index_of, nodes_where
from fxlint.index.uses import attributes_in
from fxlint.program.binding import parameters_by_name
from fxlint.program.classes import last_name
from fxlint.program.definitions import Function
from fxlint.program.escapes import questions
from fxlint.program.escapes.meanings import value_given_to
from fxlint.program.escapes.mentions import binder_of, local_mentions
from fxlint.program.escapes.touches import Act, Subject
from fxlint.program.symbols import Symbols
from fxlint.program.usage.calls import calls_of
from fxlint.source import syntax
from fxlint.source.scope import Scope
from fxlint.store import answer, fact


class Compiler(Enum):
    """Each by its name in the configuration."""

    SCRIPT = "script"
    TRACE = "trace"
    COMPILE = "compile"


@dataclass
class _Signs:
    title: str
    calls: tuple[str, ...]
    """The ends of the names that take a model or a function."""
    marks: tuple[str, ...]
    """What code uses only because someone compiles it, here or elsewhere."""

    @property
    def is_jit(self) -> bool:
        return self.calls[0].startswith("jit.")

    @cached_property
    def last_names(self) -> set[str]:
        return {name.rpartition(".")[2] for name in (*self.calls, *self.marks)}

    @property
    def packages(self) -> set[str]:
        """A file has one of these words, or its `script` or `compile` is something else."""
        return {"jit", "onnx", "to_torchscript"} if self.is_jit else {"torch"}

    def may_show_in(self, unit: Unit) -> bool:
        uses, names = unit.uses, self.last_names
        if any(each.name in names or (each.name == "jit" and each.alias) for each in uses.imports):
            return True
        if self.is_jit and "getattr" in uses.calls and uses.mentions("jit"):
            return True
        return not names.isdisjoint(attributes_in(uses.names))


_METHODS = ("compile", "to_torchscript")
_OF_SCRIPT = ("export", "ignore", "unused", "Final", "is_scripting", "annotate", "ScriptModule", "script_method")
_SIGNS = {
    Compiler.SCRIPT: _Signs(
        "TorchScript",
        ("jit.script", "jit.script_if_tracing", ".to_torchscript"),
        tuple(f"jit.{name}" for name in (*_OF_SCRIPT, "_overload_method", "interface")),
    ),
    Compiler.TRACE: _Signs("`jit.trace`", ("jit.trace", "jit.trace_module", "onnx.export"), ("jit.is_tracing",)),
    Compiler.COMPILE: _Signs(
        "`torch.compile`",
        (".compile", "export.export", "export.export_for_training", "_dynamo.optimize", "_dynamo.export"),
        ("compiler.is_compiling", "compiler.is_exporting"),
    ),
}


class _Use(NamedTuple):
    place: str
    file: str | None = None
    """Where it is given something known. That lies in this file or in what it imports, but for the parts passed in."""
    only_functions: bool = False
    is_mark: bool = False
    """Then what imports the file may be compiled too."""


def compiled_by(symbols: Symbols, compiler: Compiler, function: Function) -> str | None:
    """The compiler with the place that shows it, as a noun phrase."""
    scope, title = function.scope, _SIGNS[compiler].title
    if compiler.value in symbols.project.options.compilers:
        return f"{title}, which the configuration names,"
    uses = _uses(symbols, compiler, scope.root)
    for use in uses:
        if use.only_functions and function.owner and function.owner.is_module:
            continue
        if use.file is None or _reaches(symbols, use.file, use.is_mark, scope):
            return f"{title} (used at {use.place})"
    call = next((each for each in uses if not (each.is_mark or each.only_functions)), None)
    return (
        f"{title} (used at {call.place})" if call and _may_be_a_part(symbols, compiler, scope, function.node) else None
    )


@answer
def _may_be_a_part(symbols: Symbols, compiler: Compiler, scope: Scope, function: ast.FunctionDef | ast.Lambda) -> bool:
    """Whether an object whose methods run a function gets into a compiler, or escapes."""
    pending: list[tuple[Scope, ast.AST]] = [(scope, function)]
    try:
        for home, node in pending:
            top = syntax.top_level_statement(home.file, node)
            if isinstance(top, ast.FunctionDef):
                callers = (
                    (s, syntax.top_level_statement(s.file, c)) for s, c in calls_of(symbols, scope.root, home, top)
                )
                pending += [each for each in dict.fromkeys(callers) if each not in pending]
            elif isinstance(top, ast.ClassDef):
                usage = questions.of_objects(symbols, symbols.class_of(top, home), Subject())
                names = (each.name or "" for each in usage.of(Act.COMPILE, holders=True))
                if usage.escapes or any(name.endswith(_SIGNS[compiler].calls) for name in names):
                    return True
    except Exhausted:
        return True
    return False


def _reaches(symbols: Symbols, file: str, is_mark: bool, scope: Scope) -> bool:
    graph, own = graph_around(symbols.project, scope), str(scope.file.path)
    return graph.is_or_imports(file, own) or (is_mark and graph.is_or_imports(own, file))


@fact
def _uses(symbols: Symbols, compiler: Compiler, root: Path) -> list[_Use]:
    """Up to the first that may be given anything."""
    signs, files = _SIGNS[compiler], symbols.project.files
    candidates = files_with_any(files, root, {"jit", *signs.last_names}) & files_with_any(files, root, signs.packages)
    showing = passing_paths(files, candidates, signs.may_show_in)  # Lazily, since the first use often settles it.
    paths = (path for path in showing if index_of(files, path).passes(lambda unit: unit.uses.words & signs.packages))
    found: list[_Use] = []
    try:
        for scope in filter(None, map(symbols.project.module_in, paths)):
            for use in _uses_in(symbols, signs, scope):
                found.append(use)
                if use.file is None:
                    return found
    except Exhausted:
        found.append(_Use("code past the limit of one search"))
    return found


def _uses_in(symbols: Symbols, signs: _Signs, scope: Scope) -> Iterator[_Use]:
    file, last_names = scope.file, signs.last_names
    for node in nodes_where(file.tree, signs.may_show_in):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("torch"):
            is_named = any(f"{node.module}.{each.name}".endswith((*signs.calls, *signs.marks)) for each in node.names)
            if is_named or (signs.is_jit and any(each.name == "jit" and each.asname for each in node.names)):
                yield _Use(f"{file.path.name}:{node.lineno}")
        elif isinstance(node, ast.Call) and signs.is_jit and last_name(node) == "getattr" and node.args:
            if symbols.library_name(node.args[0], scope) == "torch.jit":
                yield _Use(f"{file.path.name}:{node.lineno}")
        elif isinstance(node, ast.Attribute) and node.attr in last_names:
            library = symbols.library_name(node, scope)
            name, place = library or ast.unparse(node), f"{file.path.name}:{node.lineno}"
            if library and not library.startswith("torch."):
                continue
            if name.endswith(signs.marks):
                yield _Use(place, str(file.path), is_mark=True)
            elif name.endswith(signs.calls):
                yield from _call(scope, node, place, is_method=library is None and node.attr in _METHODS)


def _call(scope: Scope, callee: ast.Attribute, place: str, is_method: bool) -> Iterator[_Use]:
    file = scope.file
    call = syntax.parent(file, callee)
    call = call if isinstance(call, ast.Call) and call.func is callee else None
    decorated = syntax.parent(file, call or callee)
    if isinstance(decorated, (ast.FunctionDef, ast.ClassDef)):
        is_plain = isinstance(decorated, ast.FunctionDef) and syntax.parent(file, decorated) is file.tree
        takes_modules = isinstance(decorated, ast.FunctionDef) and "jit" not in last_name(callee.value)
        yield _Use(place, str(file.path), is_plain and not takes_modules)
        return
    given = [callee.value] if is_method else [*call.args, *(k.value for k in call.keywords)][:1] if call else []
    yield _Use(place, str(file.path) if given and _is_made_in(scope, given[0]) else None)


def _is_made_in(scope: Scope, node: ast.expr | None, depth: int = 4) -> bool:
    """Whether a file itself names or makes something, and is not given it by its callers."""
    if isinstance(node, ast.Call):
        is_given_one = isinstance(node.func, ast.Name) and last_name(node) in ("getattr", "eval")
        return not is_given_one and _is_made_in(scope, node.func, depth)
    if isinstance(node, ast.Attribute):
        return _is_made_in(scope, node.value, depth)
    if not isinstance(node, ast.Name) or not depth:
        return isinstance(node, ast.Lambda)
    binder = binder_of(scope, node, node.id)
    if isinstance(binder, (ast.FunctionDef, ast.Lambda)) and node.id in parameters_by_name(binder.args):
        return False
    stores = (each for each in local_mentions(scope, binder, node.id) if isinstance(each.ctx, ast.Store))
    values = (value_given_to(scope, each) for each in stores)
    return all(_is_made_in(scope, each, depth - 1) for each in values if not (each and syntax.encloses(each, node)))
