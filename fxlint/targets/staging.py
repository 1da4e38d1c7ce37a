"""Runs a project's own code as far as it cuts models into stages, and reads what it passes to `pipeline`."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fxlint.knowledge import libraries, pipelining
from fxlint.program.definitions import Function, Library, Value
from fxlint.source import syntax
from fxlint.source.scope import Scope
from fxlint.targets import ties
from fxlint.targets.capturing import CaptureSkimmer
from fxlint.targets.handovers import handed_to
from fxlint.targets.makers import Makers
from fxlint.targets.skimmer import given_modules
from fxlint.trace import tree
from fxlint.trace.conditions import Condition
from fxlint.trace.record import Site
from fxlint.trace.staging import SplitPoint, Staging
from fxlint.trace.values import (
    NONE,
    TRUE,
    Arguments,
    Collection,
    Config,
    Const,
    Entry,
    Instance,
    Method,
    Module,
    guarded,
    is_none,
    text_of,
)
from fxlint.tracer import functions
from fxlint.tracer.machine import Node
from fxlint.tracer.real.stages import STAGES
from fxlint.tracer.summaries.interpreter import Summaries

_COMPUTED = "its split points are computed at run time"


class StageSkimmer(CaptureSkimmer):
    """One builder may both export and cut, so this is the skimmer for either."""

    def __init__(self, summaries: Summaries, makers: Makers, scope: Scope) -> None:
        super().__init__(summaries, makers, scope)
        self._annotated: dict[Value, list[Value]] = {}
        self._pipes: dict[Value, list[Staging]] = {}
        """For a pipe, one of its stages, or the model that it was cut from, the calls that have cut it."""

    def run_unaided(self, code: Function | Sequence[ast.stmt]) -> None:
        """A `split` among the factories for verification is given what the others make."""
        is_factory = isinstance(code, Function) and code.name == "split" and code.owner is None
        build, inputs = (self.symbols.lookup(self.scope, name) for name in ("build", "inputs"))
        if not (is_factory and isinstance(code, Function) and isinstance(build, Function)):
            return super().run_unaided(code)
        model = functions.invoke(self, build, Arguments([], {}), code.node)
        rows = Arguments([Config(plain=True)], {})
        example = functions.invoke(self, inputs, rows, code.node) if isinstance(inputs, Function) else Config()
        functions.invoke(self, code, Arguments([model, example], {}), code.node)

    def attribute(self, value: Value, name: str, node: Node) -> Value:
        if type(value) is Instance and value in self._pipes:
            return value if name == "submod" else Method(value, name)
        return super().attribute(value, name, node)

    def intercept(self, callee: Value, arguments: Arguments, node: Node) -> Value | None:
        if isinstance(callee, Method) and callee.receiver in self._pipes:
            if callee.name in ("eval", "train"):
                mode = Const(False) if callee.name == "eval" else arguments.get(0, "mode") or TRUE
                if isinstance(mode, Const):
                    for staging in self._pipes[callee.receiver]:
                        staging.later_modes.append((self.site(node), bool(mode.value)))
            if not isinstance(callee.receiver, Module):
                keeps = callee.name in pipelining.GIVING_A_STAGE | libraries.MODULE_METHODS_RETURNING_SELF
                return callee.receiver if keeps else Config(nullable=True)
        name, first = callee.name if isinstance(callee, Library) else "", arguments.all[0] if arguments.all else NONE
        if name == pipelining.PIPELINE:
            return self._cut(arguments, self.site(node))
        if name in pipelining.TAKING_A_STAGE and type(first) is Instance:
            return first
        if name == pipelining.ANNOTATE:
            self._annotated.setdefault(first, []).append(arguments.get(1, "spec") or Config())
        return super().intercept(callee, arguments, node)

    def _cut(self, arguments: Arguments, site: Site) -> Value:
        model, pipe = self.narrow(arguments.get(0, "module") or NONE), Instance(None, pipelining.PIPE, site)
        earlier = (each.site for each in self._pipes.get(model, ()) if each.points and each.site)
        common = Staging(
            site,
            example=self.example(arguments.get(1, "mb_args"), arguments.get(2, "mb_kwargs")),
            has_gradients=self.has_gradients_at(site),
            returns_outputs=not _turns_outputs_off(site.frame.scope.file.tree),
            earlier=next((each for each in earlier if self.possible(each.when)), None),
        )
        self._pipes[pipe] = []
        for when, spec in guarded(self.narrow(arguments.get(3, "split_spec") or NONE)):
            specs = [each for each in (*self._annotated.get(model, ()), spec) if not is_none(each)]
            points = [
                point for each in specs for point in self._points(each, self.conditions.both(self.path, when), site)
            ]
            staging = replace(common, points=list(filter(None, points)), later_modes=[])
            if not is_none(arguments.get(4, "split_policy") or NONE):
                staging.unread = "a `split_policy` cuts it"
            elif None in points or (arguments.open and not specs):
                staging.unread = _COMPUTED
            self._pipes[pipe].append(staging)
            self.note(handed_to("pipeline", model, site, STAGES)._replace(capture=staging))
        if isinstance(model, Module):
            for each in (model, *given_modules(model)):
                ties.tie(self, each, site.node)
            self._pipes.setdefault(model, []).extend(self._pipes[pipe])
        return pipe

    def _points(self, spec: Value, path: Condition, call: Site) -> Iterator[SplitPoint | None]:
        """None for each that cannot be read."""
        if not (isinstance(spec, Collection) and spec.type == "dict"):
            yield None
            return
        for entry in (each for each in spec.entries if self.conditions.meet(path, each.when)):
            name = text_of(entry.key) or self._pattern_of(entry.key)
            edge = entry.value.name.rpartition(".")[2] if isinstance(entry.value, Library) else ""
            if name and edge in ("BEGINNING", "END") and self.conditions.implies(path, entry.when):
                yield SplitPoint(name, edge == "END", _key_site(entry) or call)
            else:
                yield None

    def _pattern_of(self, key: Value | None) -> str | None:
        """The text of an f-string, with `*` for what is not known."""
        made_from = next((made for made, text in self.memo.items() if text is key and isinstance(made, tuple)), None)
        if not made_from or made_from[0] != "text":
            return None
        return "".join(tree.ANY_NAME if isinstance(part, Value) else str(part) for part in made_from[1])


def _key_site(entry: Entry) -> Site | None:
    around = entry.site and syntax.parent(entry.site.frame.scope.file, entry.site.node)
    if entry.site and isinstance(around, ast.Dict) and entry.site.node in around.values:
        return entry.site.at(around.keys[around.values.index(entry.site.node)] or around)
    return entry.site.at(around.key) if entry.site and isinstance(around, ast.DictComp) else entry.site


def _turns_outputs_off(code: ast.AST) -> bool:
    passed = (
        each.value for each in syntax.walk(code) if isinstance(each, ast.keyword) and each.arg == "return_outputs"
    )
    return any(getattr(each, "value", None) is not True for each in passed)
