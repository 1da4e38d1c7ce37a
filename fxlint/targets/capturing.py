"""Runs a project's own code as far as it exports models, and reads what it passes to torch.export."""

from __future__ import annotations

import ast
import re
from dataclasses import replace
from functools import partial

from fxlint.index.uses import uses_of
from fxlint.knowledge import exporting, gradients
from fxlint.program.classes import last_name
from fxlint.program.definitions import Function, Library, Value
from fxlint.program.symbols import Symbols
from fxlint.source import syntax
from fxlint.source.scope import Scope
from fxlint.targets import dynamic_shapes
from fxlint.targets.handovers import Handover, handed_to
from fxlint.targets.makers import Makers
from fxlint.targets.skimmer import Skimmer
from fxlint.trace.capture import Capture
from fxlint.trace.record import Site
from fxlint.trace.values import NONE, Arguments, Collection, Config, Const, Module, Tensor, is_none, text_of
from fxlint.tracer import sequences
from fxlint.tracer.machine import Habit, Node
from fxlint.tracer.real.export import EXPORT
from fxlint.tracer.summaries.interpreter import Summaries

_BEARING_ON_A_CAPTURE = re.compile(r"SplitPoint|split_points|requires_grad|backward_\w*hook|spectral_norm|^Dim$")


class CaptureSkimmer(Skimmer):
    def __init__(self, summaries: Summaries, makers: Makers, scope: Scope) -> None:
        super().__init__(summaries, makers, scope)
        self.given_tracer, self.precision = EXPORT, EXPORT.precision
        self._has_gradients = True
        self._traced: Handover | None = None
        self._graphs: dict[Value, Handover] = {}
        """For a graph that fx has made, how it was made."""

    def intercept(self, callee: Value, arguments: Arguments, node: Node) -> Value | None:
        name, first = callee.name if isinstance(callee, Library) else "", arguments.all[0] if arguments.all else NONE
        if name in exporting.EXPORTERS:
            self._export(name, arguments, self.site(node))
            return Config()
        if name in (exporting.DIM, exporting.DIMS):
            return dynamic_shapes.made_by(name, arguments)
        if name == "torch.set_grad_enabled" and isinstance(syntax.parent(self.frame.scope.file, node), ast.Expr):
            self._has_gradients = not (isinstance(first, Const) and not first.value)
        if name.endswith(".GraphModule") and (graph := arguments.get(1, "graph")) in self._graphs:
            return graph
        self._traced = None
        result = super().intercept(callee, arguments, node)
        if self._traced and result and getattr(callee, "name", "").endswith("trace"):
            self._graphs.setdefault(result, self._traced)
        return result

    def note(self, found: Handover) -> None:
        if found.capture:
            super().note(found)
        elif not found.pipeline:
            self._traced = found

    def is_aside(self, callee: Function, arguments: Arguments, node: Node) -> bool:
        is_setter = callee.owner and callee.owner.is_module and callee.name.startswith(("set_", "enable_", "freeze"))
        is_an_example = isinstance(node, ast.Call) and _is_exported_at_once(self.frame.scope, node)
        may_matter = is_setter or (not callee.scope.installed and (is_an_example or _bears_on_a_capture(callee)))
        return not may_matter and super().is_aside(callee, arguments, node)

    def has_gradients_at(self, site: Site) -> bool:
        return self._has_gradients and not any(map(_is_without_gradients, site.chain()))

    def example(self, given: Value | None, named: Value | None) -> Arguments:
        named = Collection("dict", []) if named is None or is_none(named) else named
        if not (isinstance(given, Collection) and isinstance(named, Collection)):
            return Arguments([], {}, open=True)
        keywords = {key: entry.value for entry in named.entries if (key := text_of(entry.key))}
        if len(keywords) < len(named.entries) or not sequences.is_exact(self, [*given.entries, *named.entries]):
            return Arguments([], {}, open=True)
        return Arguments([entry.value for entry in given.entries], keywords)

    def _export(self, name: str, arguments: Arguments, site: Site) -> None:
        exporter, version = exporting.EXPORTERS[name], self.symbols.project.environment(self.scope).torch_version
        switch, given = arguments.keywords.get("dynamo"), arguments.get(1, "args")
        if name == exporting.ONNX:
            if not exporting.onnx_may_export(version, switch and getattr(switch, "value", True)):
                self.idle_calls.add(site.node)
                return
            given = sequences.tuple_of(given) if isinstance(given, Tensor) else given or sequences.tuple_of()
        model = self.narrow(arguments.get(0, "mod") or arguments.get(0, "model") or arguments.get(0, "f") or NONE)
        traced = self._graphs.get(model)
        shapes = dynamic_shapes.read(exporter, arguments)
        capture = Capture(
            site,
            self.example(
                given, arguments.keywords.get("kwargs") if name == exporting.ONNX else arguments.get(2, "kwargs")
            ),
            exporter.is_differentiated and self.has_gradients_at(site),
            strict=None if name == exporting.ONNX else _is_strict(exporter, arguments, version),
            dynamic=shapes or (),
            unread_shapes=shapes is None,
            kept_by_fx=traced and partial(_is_kept_whole, self.symbols, traced),
        )
        flags = traced.tracer.habits & {Habit.SETS_TORCHREC_FLAG} if traced else frozenset()
        tracer, entry = replace(EXPORT, habits=EXPORT.habits | flags), name.removeprefix("torch.export.")
        self.note(handed_to(entry, traced.model if traced else model, site, tracer)._replace(capture=capture))


def _is_strict(exporter: exporting.Exporter, arguments: Arguments, version: exporting.Version) -> bool:
    """What may be strict counts as strict."""
    if (given := arguments.keywords.get("strict")) is not None:
        return not isinstance(given, Const) or bool(given.value)
    return exporter.non_strict_since is None or version < exporter.non_strict_since


def _is_kept_whole(symbols: Symbols, traced: Handover, site: Site) -> bool:
    """Whether a site lies in a wrapped function or a leaf. fx has run the rest, and its rules judge that."""
    for frame in (each.frame for each in site.chain()):
        owner = frame.owner
        if symbols.is_wrapped(frame.function):
            return True
        if isinstance(owner, Module) and owner is not traced.model and traced.is_leaf and traced.is_leaf(owner):
            return True
    return False


def _is_exported_at_once(scope: Scope, call: ast.Call) -> bool:
    """As `inputs` is in `export(model, inputs(4))`."""
    user = syntax.parent(scope.file, call)
    return isinstance(user, ast.Call) and last_name(user) in exporting.NAMES


def _bears_on_a_capture(function: Function) -> bool:
    uses = uses_of(function.node)
    return any(map(_BEARING_ON_A_CAPTURE.search, uses.words)) or any(name.endswith(".weight") for name in uses.writes)


def _is_without_gradients(site: Site) -> bool:
    around = syntax.ancestors(site.frame.scope.file, site.node)[1:]
    contexts = [item.context_expr for each in around if isinstance(each, ast.With) for item in each.items]
    contexts += [decorator for each in around if isinstance(each, ast.FunctionDef) for decorator in each.decorator_list]
    return any(last_name(each) in gradients.SWITCHING_OFF for each in contexts)
