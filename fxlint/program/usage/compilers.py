"""Whether the project may hand a function to TorchScript, `jit.trace` or `torch.compile`."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from enum import Enum
from functools import partial
from typing import NamedTuple

from fxlint.budget import Exhausted
from fxlint.program.classes import last_name
from fxlint.program.definitions import Function
from fxlint.program.symbols import Symbols
from fxlint.program.usage.receivers import Receivers
from fxlint.source import syntax
from fxlint.source.project import Filter
from fxlint.source.scope import Scope


class Compiler(Enum):
    """Each by its name in the configuration."""

    SCRIPT = "script"
    TRACE = "trace"
    COMPILE = "compile"


class _Signs(NamedTuple):
    title: str
    calls: tuple[str, ...]
    """The ends of the names that take a model or a function."""
    marks: tuple[str, ...]
    """What code uses only because someone compiles it, here or elsewhere."""

    @property
    def is_jit(self) -> bool:
        return self.calls[0].startswith("jit.")

    @property
    def last_names(self) -> set[str]:
        return {name.rpartition(".")[2] for name in (*self.calls, *self.marks)}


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
    """Where it is given something known, which then lies in this file or in what that imports."""
    only_functions: bool = False
    is_mark: bool = False
    """Then what imports the file may be compiled too."""


def compiled_by(symbols: Symbols, compiler: Compiler, function: Function) -> str | None:
    """The compiler with the place that shows it, as a noun phrase."""
    scope, title = function.scope, _SIGNS[compiler].title
    if compiler.value in symbols.project.options.compilers:
        return f"{title}, which the configuration names,"
    for use in symbols.census.remembered(scope, compiler, partial(_uses, symbols, _SIGNS[compiler])):
        if use.only_functions and function.owner and function.owner.is_module:
            continue
        graph = use.file and symbols.project.imports(scope)
        pair = [use.file or ""], [str(scope.file.path)]
        ways = [pair, pair[::-1]] if use.is_mark else [pair]
        if not graph or any(graph.importing(start, end, scope.dependencies) for start, end in ways):
            return f"{title} (used at {use.place})"
    return None


def _uses(symbols: Symbols, signs: _Signs, asker: Scope) -> list[_Use]:
    """Up to the first that may be given anything."""
    names = "|".join(sorted(signs.last_names))
    pattern = rf"^[^#\n]*(?:(?<!\bre)\.|import[ (].*|^ +)(?:{names})\b|import jit as |getattr\(torch\.jit".encode()
    words = [sorted(signs.last_names | {"jit"}), ["jit", "onnx", "to_torchscript"] if signs.is_jit else ["torch"]]
    found: list[_Use] = []
    try:
        for scope in symbols.project.scopes_with(asker, words, Filter(re.compile(pattern, re.M).search)):
            for use in _uses_in(symbols, signs, scope, Receivers(symbols, asker)):
                found.append(use)
                if use.file is None:
                    return found
    except Exhausted:
        found.append(_Use("code past the limit of one search"))
    return found


def _uses_in(symbols: Symbols, signs: _Signs, scope: Scope, receivers: Receivers) -> Iterator[_Use]:
    file, last_names = scope.file, signs.last_names
    for node in syntax.walk(file.tree):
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
                yield from _call(scope, node, place, receivers, is_method=library is None and node.attr in _METHODS)


def _call(scope: Scope, callee: ast.Attribute, place: str, receivers: Receivers, is_method: bool) -> Iterator[_Use]:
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
    is_known = bool(given) and None not in receivers.of(scope, given[0])
    yield _Use(place, str(file.path) if is_known else None)
