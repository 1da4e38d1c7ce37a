"""Runs a project's own code as far as it builds models and hands them to tracers."""

from __future__ import annotations

import ast
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

from fxlint.index.uses import merged, own_members, uses_of
from fxlint.knowledge import entry_points, libraries
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Library, Value
from fxlint.program.symbols import Symbols
from fxlint.source import syntax
from fxlint.source.scope import Scope
from fxlint.store import answer
from fxlint.targets import handovers, pipelines
from fxlint.targets.handovers import Handover, Leaves
from fxlint.targets.makers import Makers, through_self
from fxlint.targets.own_pipelines import copies_the_pipeline
from fxlint.trace import tree
from fxlint.trace.conditions import NEVER, Condition
from fxlint.trace.record import Site
from fxlint.trace.values import (
    FALSE,
    NONE,
    TRUE,
    Arguments,
    Config,
    Const,
    Instance,
    Method,
    Module,
    leaves,
    options,
    text_of,
)
from fxlint.tracer import attributes, environ, functions, hierarchy, operators, wrappers
from fxlint.tracer.machine import Node
from fxlint.tracer.real.torchrec import TORCHREC
from fxlint.tracer.summaries.interpreter import Summaries, SummarisingInterpreter

_WITH_METHODS = entry_points.TRACERS | libraries.PIPELINES | {entry_points.PREPARE_CONFIG}
_TRACER_METHODS = ("trace", "is_leaf_module")


class Skimmer(SummarisingInterpreter):
    """Finds targets by running a builder, without the calls that neither make nor take a module."""

    def __init__(self, summaries: Summaries, makers: Makers, scope: Scope) -> None:
        super().__init__(summaries, scope, TORCHREC)
        self.is_in_builder = self.is_outermost = True
        self.handovers: list[Handover] = []
        self.idle_calls: set[ast.AST] = set()
        """Those of a function that traces only if its arguments say so, which they do not."""
        self._makers = makers
        self._kept: dict[Instance, Leaves] = {}
        self._in_eval_mode: dict[Module, Condition] = {}
        self._environment: dict[str, tuple[Condition, str]] = {}

    def attribute(self, value: Value, name: str, node: Node) -> Value:
        if type(value) is Instance and not (value.cls and value.cls.definer(name)):
            is_of_a_tracer = name in _TRACER_METHODS and value.lineage & entry_points.TRACERS
            if is_of_a_tracer or value.library == entry_points.PREPARE_CONFIG:
                return Method(value, name)
        return attributes.attribute(self, value, name, node)

    def set_variable(self, name: Value, value: Value) -> None:
        key, text = text_of(name), text_of(value)
        if key and text is not None:
            self._environment[key] = self.path, text
        elif key:
            self._environment.pop(key, None)
        else:  # as where earlier values are put back in a loop
            self._environment.clear()

    def intercept(self, callee: Value, arguments: Arguments, node: Node) -> Value | None:
        first = arguments.positional[0] if arguments.positional else None
        rest = arguments._replace(positional=arguments.positional[1:])
        if isinstance(callee, Method) and isinstance(callee.receiver, Instance):
            return self._library_method(callee.receiver, callee.name, arguments, node)
        if not isinstance(callee, (Library, Class, Function)):
            return None
        name = _library_name(callee)
        package, _, last = name.rpartition(".")
        if package in _WITH_METHODS and isinstance(first, Instance):  # as in Tracer.__init__(self)
            return self._library_method(first, last, rest, node)
        if isinstance(callee, Library) or name in _WITH_METHODS or name in entry_points.ALL:
            return self._library_call(name, arguments, node)
        if self.judges_leaves:
            return None
        if isinstance(callee, Class):
            return self._construct(callee, arguments, node)
        if self.is_aside(callee, arguments, node):
            return Config(nullable=True)
        return functions.invoke(self, callee, arguments, node) if callee.owner and type(first) is Instance else None

    def _library_call(self, name: str, arguments: Arguments, node: Node) -> Value | None:
        if name in _WITH_METHODS:
            instance = Instance(None, name, self.site(node))
            self._library_method(instance, "__init__", arguments, node)
            return instance
        if name in entry_points.TAKING_A_MODEL:
            self.note(handovers.by_function(name, arguments, self.site(node), self._kept))
            return Config()
        if name in ("copy.deepcopy", "copy.copy") and arguments.positional and _is_module(arguments.positional[0]):
            return arguments.positional[0]
        if name in environ.SETTERS and len(arguments.positional) == 2:
            self.set_variable(*arguments.positional)
        if name in environ.UNSETTERS and arguments.positional:
            self.set_variable(arguments.positional[0], NONE)
        return None

    def _library_method(self, receiver: Instance, name: str, arguments: Arguments, node: Node) -> Value | None:
        if isinstance(receiver, Module):
            if name in ("eval", "train"):
                mode = FALSE if name == "eval" else arguments.get(0, "mode")
                self._set_mode(receiver, is_eval=isinstance(mode, Const) and not mode.value)
            return None
        if tracers := sorted(receiver.lineage & entry_points.TRACERS, key=len):
            return self._tracer_method(receiver, tracers[-1], name, arguments, node)
        if name == "__init__" and (pipeline := max(receiver.lineage & libraries.PIPELINES, key=len, default=None)):
            self.note_pipeline(receiver, pipelines.constructed(self, pipeline, arguments, self.site(node)), arguments)
            return NONE
        if receiver.library == entry_points.PREPARE_CONFIG:
            self._kept.setdefault(receiver, Leaves()).configure(name, arguments, self._kept)
            return receiver
        return None

    def _tracer_method(self, tracer: Instance, base: str, name: str, arguments: Arguments, node: Node) -> Value | None:
        if name == "__init__":
            self._kept[tracer] = handovers.tracer_leaves(base, arguments)
            return NONE
        kept = self._kept.get(tracer, Leaves())
        if name == "is_leaf_module" and isinstance(module := arguments.get(0, "m"), Module):
            answer = kept.includes(module)
            return Config(plain=True) if answer is None else Const(answer)
        if name != "trace":
            return None
        site, cls = self.site(node), tracer.cls
        found = handovers.traced_by(tracer.type_name, arguments, site, kept, sets_flag=base != entry_points.TRACER)
        if cls and cls.method("is_leaf_module"):
            found = found._replace(is_leaf=partial(self._judge_leaf, tracer, site))
        if cls and (changed := next(filter(cls.method, entry_points.CHANGING_WHAT_TRACES), None)):
            found = found.noting(unresolved=f"`{cls.name}` overrides `{changed}`, so it may trace what fx cannot")
        is_of_a_pipeline = base == entry_points.PIPELINE_TRACER or (cls and uses_of(cls.node).mentions("ShardedModule"))
        if not is_of_a_pipeline or any(isinstance(each, Module) and each.cls for each in options(found.model)):
            self.note(found)
        return Config()

    def _judge_leaf(self, tracer: Instance, site: Site, module: Module) -> bool | None:
        with self.outside_the_trace(site.when):
            self.frame, self.building, self.judges_leaves, self.is_in_builder = site.frame, None, True, True
            try:
                test = self.attribute(tracer, "is_leaf_module", site.node)
                answer = self.call(test, Arguments([module, Const(module.path)], {}), site.node)
                holds = operators.truth(self, answer, site.node, site.node)
            finally:
                self.judges_leaves = self.is_in_builder = False
            return None if self.possible(holds) != self.certain(holds) else self.possible(holds)

    def _construct(self, cls: Class, arguments: Arguments, node: Node) -> Value | None:
        site = self.site(node)
        if cls.is_module or (self.keeps_wrappers and cls.lineage & wrappers.PARALLEL):
            return None
        if copies_the_pipeline(cls):
            self.note_pipeline(copy := Instance(cls, None, site), pipelines.copied(cls, arguments, site), arguments)
            return copy
        if cls.is_record:
            return None
        if not (cls.lineage & _WITH_METHODS or self._makers.hands_over(cls) or self.matters(cls, arguments)):
            return Config(nullable=True)
        count = len(self.handovers)
        instance = self._initialized(cls, arguments, node)
        if cls.lineage & libraries.PIPELINES:
            probe = partial(self._probe, cls, arguments, node)
            inner = self.handovers[count:]
            self.handovers[count:] = [pipelines.as_subclass(h, cls.name, site, probe) for h in inner if h.pipeline]
        return instance

    def _initialized(self, cls: Class, arguments: Arguments, node: Node) -> Instance:
        instance = Instance(cls, None, self.site(node))
        if initializer := cls.method("__init__"):
            self.call(initializer, arguments._replace(positional=[instance, *arguments.positional]), node)
        else:
            self._library_method(instance, "__init__", arguments, node)
        return instance

    def _probe(self, cls: Class, arguments: Arguments, node: Node, keyword: str) -> Handover | None:
        initializer = cls.method("__init__")
        parameters = [each.arg for each in initializer.node.args.args[1:]] if initializer else []
        if keyword in parameters[: len(arguments.positional)]:
            return None
        count, path = len(self.handovers), self.path
        self._initialized(cls, arguments._replace(keywords={**arguments.keywords, keyword: TRUE}), node)
        found, self.handovers[count:], self.path = self.handovers[count:], [], path
        return found[-1] if found else None

    def _set_mode(self, module: Module, is_eval: bool) -> None:
        change = self.conditions.either if is_eval else self.conditions.without
        models = [each for each in wrappers.models_in(module) if isinstance(each, Module)]
        for each in (part for model in models for part in (model, *given_modules(model))):
            self._in_eval_mode[each] = change(self._in_eval_mode.get(each, NEVER), self.path)

    def _is_in_eval_mode(self, module: Module) -> bool:
        """A wrapper counts as in the mode of all that it was given."""
        parts = given_modules(module)
        is_own = self.certain(self._in_eval_mode.get(module, NEVER))
        return is_own or (module not in self._in_eval_mode and bool(parts) and all(map(self._is_in_eval_mode, parts)))

    def matters(self, callee: Class | Function, arguments: Arguments) -> bool:
        """Whether a call is to be run although it neither makes a model nor hands one over."""
        return False

    def as_handed_over(self, found: Handover) -> AbstractContextManager[None]:
        """Put the model in the state in which its tracer meets it."""
        return nullcontext()

    def note_pipeline(self, pipeline: Instance, found: Handover, arguments: Arguments) -> None:
        self.note(found)

    def note(self, found: Handover) -> None:
        variables = sorted((name, text) for name, (when, text) in self._environment.items() if self.certain(when))
        for option in wrappers.models_in(self.narrow(found.model)):
            tracer = replace(found.tracer, environment=tuple(variables))
            has_one_mode = not (found.pipeline or found.target.traces_each_mode)
            if has_one_mode and isinstance(option, Module) and self._is_in_eval_mode(option):
                tracer = replace(tracer, training=False)
            is_function = isinstance(option, Function) and not (option.owner or found.pipeline or found.capture)
            model = Module.around(option, found.site) if isinstance(option, Function) and is_function else option
            self.handovers.append(found._replace(model=model, tracer=tracer))
            if found.standalone and isinstance(option, Module):
                self._note_standalone(self.handovers[-1], option)

    def _note_standalone(self, whole: Handover, root: Module) -> None:
        """`prepare_fx` keeps each such part as a leaf, and then traces it as a root of its own."""
        hierarchy.name_tree(self, root, whole=True)
        for part in tree.descendants(root):
            for chosen, kept in whole.standalone if part is not root else ():
                if chosen.includes(part):
                    alone = whole._replace(model=part, is_leaf=kept.includes, standalone=())
                    self.handovers.append(alone.noting(leaf_names=kept.names()))

    def is_aside(self, callee: Function, arguments: Arguments, node: Node) -> bool:
        are_unknown = all(any(isinstance(each, Config) for each in options(value)) for value in arguments.all)
        if callee.owner is None and node is self.discarded and are_unknown and not any(map(_is_module, arguments.all)):
            return callee.closure is None  # It would do no more here than it does as a builder of its own.
        if callee.closure or self._makers.made_by(callee.node, callee.scope):
            return False
        receiver = arguments.positional[0] if callee.owner and arguments.positional else None
        given = (leaf for value in arguments.all if value is not receiver for leaf in leaves(value))
        takes_module = any(isinstance(leaf, Module) for leaf in given)
        if isinstance(receiver, Instance) and receiver.cls:
            if callee.name in ("__init__", "eval", "train") or (callee.name == "trace" and receiver in self._kept):
                return False
            methods = through_self(callee, receiver.cls)
            if takes_module or (node is not self.discarded and _may_return_a_module(receiver, methods)):
                return False
            if any(self._makers.made_by(each.node, each.scope) for each in methods):
                return False
        if takes_module and (node is not self.discarded or uses_of(callee.node).calls_name("eval")):
            return False
        return not _names_a_module_class(self.symbols, callee.node, callee.scope)


def given_to(module: Module) -> list[Module | Class | Function]:
    """The parts that a module's constructor is passed, also inside containers."""
    arguments = module.arguments.all if module.arguments else []
    given = (model for each in arguments for leaf in leaves(each) for model in wrappers.models_in(leaf))
    return [each for each in given if isinstance(each, (Module, Class, Function))]


def given_modules(module: Module) -> list[Module]:
    return [each for each in given_to(module) if isinstance(each, Module)]


def _library_name(callee: Library | Class | Function) -> str:
    """In TorchRec's own repository, its classes and their methods are source."""
    if isinstance(callee, Library):
        return callee.name
    if isinstance(callee, Function) and callee.owner:
        return f"{_library_name(callee.owner)}.{callee.name}"
    return libraries.canonical(f"{callee.scope.name}.{callee.name}")


@answer
def _names_a_module_class(symbols: Symbols, function: ast.AST, scope: Scope) -> bool:
    """Whether a function may be a factory of library modules, such as lookups."""
    calls = (node for node in syntax.walk(function) if isinstance(node, ast.Call))
    return any(libraries.is_module_class(symbols.library_name(call.func, scope) or "") for call in calls)


def _may_return_a_module(receiver: Instance, methods: list[Function]) -> bool:
    """Whether a method, with those that it uses on `self`, takes a module from its object other than to call it."""
    uses = merged([uses_of(each.node) for each in methods])
    taken = uses.keys | own_members(uses.reads) | own_members(name.rpartition(".")[0] for name in uses.calls)
    return any(_is_module(value) for name, value in receiver.attrs.items() if name in taken)


def _is_module(value: Value) -> bool:
    return any(isinstance(leaf, Module) for leaf in leaves(value))
