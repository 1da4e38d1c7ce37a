"""What becomes of a value that is given to a call."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from fxlint.knowledge import handling, libraries
from fxlint.knowledge.handling import Handling
from fxlint.program.binding import bind_call, parameters_by_name
from fxlint.program.classes import Class, last_name
from fxlint.program.escapes import members
from fxlint.program.escapes.follower import Follower
from fxlint.program.escapes.meanings import Code, Meaning, inherited
from fxlint.program.escapes.mentions import binder_of
from fxlint.program.escapes.touches import ANY_NAME, CALL, ITEM, Act, Way, pattern_of
from fxlint.source import syntax
from fxlint.source.scope import Scope

Argument = ast.expr | ast.keyword
_STORING_ONE = ("append", "appendleft", "insert", "setdefault", "add", "put", "__setitem__")
_STORING_BY_NAME = ("add_module", "register_module", "register_buffer", "register_parameter", "set_submodule")
_FINDING = ("remove", "index", "count", "discard", "get", "pop")
_TAKING_A_FIELD = re.compile(r"\{[^}:]*[.\[]")
_WITH_A_KEY = ("builtins.sorted", "builtins.min", "builtins.max")
_MAPPINGS = ("builtins.dict", "collections.OrderedDict")


def passed(f: Follower, scope: Scope, call: ast.Call, argument: Argument, way: Way) -> None:
    if not _only_hands_on(scope, call, argument):
        for callee in f.meanings.called(scope, call.func):
            given_to(f, scope, call, argument, way, callee)


def given_to(f: Follower, scope: Scope, call: ast.Call, argument: Argument, way: Way, callee: Meaning) -> None:
    """`call` need not be part of a tree, as for a decorator, so long as it has a position."""
    if isinstance(callee, Code):
        for name, each in _parameters(f, callee, call, argument, way):
            f.parameter(callee, name, each)
    elif isinstance(callee, Class):
        _construction(f, scope, call, argument, way, callee)
    elif isinstance(callee, str):
        is_unpacked = isinstance(argument, ast.Starred) or getattr(argument, "arg", "") is None
        if single := f.part(way) if is_unpacked else way:
            _library(f, scope, call, argument, single, callee)
    else:
        f.escape(scope, call, way, f"is given to {syntax.quoted(call.func)}, which cannot be followed")


def _only_hands_on(scope: Scope, call: ast.Call, argument: Argument) -> bool:
    """Whether a decorator's wrapper calls the decorated function, which is followed on its own."""
    if not (isinstance(call.func, ast.Name) and any(isinstance(each, ast.Starred) for each in call.args)):
        return False
    functions = [each for each in syntax.ancestors(scope.file, call) if isinstance(each, ast.FunctionDef)]
    binder = binder_of(scope, call, call.func.id)
    outer = (each for each in functions[1:] if each is binder)
    return any(list(parameters_by_name(each.args))[:1] == [call.func.id] for each in outer)


def _parameters(f: Follower, code: Code, call: ast.Call, argument: Argument, way: Way) -> Iterator[tuple[str, Way]]:
    signature = code.node.args
    bound = bind_call(signature, call, code.skipped)
    value = argument.value if isinstance(argument, ast.keyword) else argument
    if names := [name for name, each in bound.given.items() if each is value]:
        yield names[0], way
        return
    rest = signature.kwarg if isinstance(argument, ast.keyword) else signature.vararg
    is_unpacked = isinstance(argument, ast.Starred) or getattr(argument, "arg", "") is None
    if rest and (elements := f.elements(way) if is_unpacked else way.behind(getattr(argument, "arg", ITEM))):
        yield rest.arg, way if is_unpacked and way.is_collection and isinstance(argument, ast.keyword) else elements
    for name in (each.node.arg for each in bound.missing if not getattr(argument, "arg", None)):
        if part := f.part(way, name if isinstance(argument, ast.keyword) else None) if is_unpacked else way:
            yield name, part


def _construction(f: Follower, scope: Scope, call: ast.Call, argument: Argument, way: Way, cls: Class) -> None:
    constructor = None if cls.takes_its_fields else cls.method("__init__")
    if constructor and not constructor.scope.installed:
        given_to(f, scope, call, argument, way, Code(constructor.scope, constructor.node, 1))
        f.reach(scope, call, way.holder if f.is_of_one_origin and cls in f.holders else None)
    elif cls.takes_its_fields:
        position = next((index for index, each in enumerate(call.args) if each is argument), None)
        is_exact = position is not None and not any(isinstance(each, ast.Starred) for each in call.args)
        names = list(cls.fields)[position:][:1] if is_exact else [getattr(argument, "arg", None) or "*"]
        for name in cls.fields if names == ["*"] else names:
            if kept := f.part(way, name) if names == ["*"] else way:
                f.field(name, kept)
        f.receivers(cls.mro, way.holder)
        f.reach(scope, call, way.holder)
        f.reach(scope, call, way.behind(ITEM) if "typing.NamedTuple" in cls.lineage else None)
    else:
        for base in inherited(cls, "__init__"):
            given_to(f, scope, call, argument, way, base)


def _library(f: Follower, scope: Scope, call: ast.Call, argument: Argument, way: Way, name: str) -> None:
    position = next((index for index, each in enumerate(call.args) if each is argument), None)
    if _is_reflection(f, scope, call, position, way, name) or _is_kept(f, scope, call, argument, way, name):
        return
    if name.endswith(".__init__"):
        name = name.removesuffix(".__init__")
        if name in (libraries.MODULE, *libraries.PLAIN_BASES):
            return
    template = syntax.text_in(getattr(call.func, "value", None)) if name.endswith(".format") else None
    how = Handling.LOOKS if template and not _TAKING_A_FIELD.search(template) else handling.of_modules(name)
    if how in (Handling.COLLECTS, Handling.PICKS):
        members.note_iteration(f, scope, call, way)
        for key in (each.value for each in call.keywords if each.arg == "key"):
            members.callback(f, scope, key, f.part(way) or way)
    if how is Handling.COLLECTS:
        f.reach(scope, call, f.elements(way))
    elif how is Handling.PICKS:
        f.reach(scope, call, f.part(way) if len(call.args) == 1 or (name.endswith("next") and not position) else way)
    elif not f.is_module(way):
        _data(f, scope, call, argument, way, name)
    elif how is None:
        f.escape(scope, call, way, f"is given to {syntax.quoted(call.func)}, which cannot be followed")
    else:
        _module(f, scope, call, argument, way, name, how)


def _data(f: Follower, scope: Scope, call: ast.Call, argument: Argument, way: Way, name: str) -> None:
    is_first = call.args[:1] == [argument]
    if getattr(argument, "arg", "") == "out" or (is_first and handling.changes_first_argument(name)):
        members.write(f, Act.FILL, None, scope, call, way, None)
    elif name in handling.VIEWING_THEIR_ARGUMENT:
        f.reach(scope, call, way if is_first else None)
    elif not (handling.only_computes(name) or handling.of_modules(name) is Handling.LOOKS):
        f.escape(scope, call, way, f"is given to {syntax.quoted(call.func)}, which cannot be followed")


def _module(f: Follower, scope: Scope, call: ast.Call, argument: Argument, way: Way, name: str, how: Handling) -> None:
    whole = way.holder if way.steps else way
    results: list[Way] = []
    if how is Handling.RETURNS:
        results = [way]
    elif how is Handling.CONTAINS:
        member = Way((), way.is_holder, way.depth)
        results = [way.holder, member.behind(ITEM)]
        f.field(way.steps[0] if way.steps and isinstance(way.steps[0], str) and way.steps[0] != ITEM else "*", member)
    elif how in (Handling.WRAPS, Handling.PIPELINES) and not way.steps:
        results = [way.holder, *[way] * (last_name(call) == "convert_sync_batchnorm")]
        f.touch(Act.READ, "parameters", scope, call, way)
        for field in handling.INSIDE_A_WRAPPER:
            f.field(field, way)
        if how is Handling.PIPELINES:
            f.field("detach", way.behind(CALL))
            given = argument.value if isinstance(argument, ast.keyword) else argument
            f.touch(Act.PIPELINE, name, scope, given, way)
    elif how is Handling.CALLS:
        f.touch(Act.CALL, None, scope, call, whole)
    elif how is Handling.SAVES:
        f.touch(Act.SAVE, None, scope, call, whole)
    elif how is Handling.ALTERS:
        results = [way]
        members.write(f, Act.SET, "weight", scope, call, way, None)
    elif how is Handling.COMPILES:
        results = [way]
        f.touch(Act.COMPILE, name, scope, call, whole)
    for result in results:
        _gives(f, scope, call, result)


def _gives(f: Follower, scope: Scope, call: ast.Call, way: Way) -> None:
    """The result of a constructor is the object that it runs on."""
    classes = (each for each in syntax.ancestors(scope.file, call) if isinstance(each, ast.ClassDef))
    if last_name(call) == "__init__" and (cls := next(classes, None)):
        f.objects(f.symbols.class_of(cls, scope), way)
    for made in (each for each in f.meanings.of(scope, call.func) if isinstance(each, Class)):
        f.receivers(made.mro, way)
    f.reach(scope, call, way)


def _is_reflection(f: Follower, scope: Scope, call: ast.Call, position: int | None, way: Way, name: str) -> bool:
    """The builtins that stand for a piece of syntax."""
    function = name.removeprefix("builtins.").removeprefix("object.").strip("_") if name.startswith("builtins.") else ""
    function = "setattr" if name.endswith((".setattr", "patch.object")) else function
    key, rest = call.args[1] if len(call.args) > 1 else None, call.args[2:]
    if function in ("getattr", "setattr") and position == 2:
        if function == "setattr":
            f.field(pattern_of(key), way)
            f.alias(scope, call.args[0], way.holder)
        f.reach(scope, call, way if function == "getattr" else None)
    elif function == "super" or (position and function in ("getattr", "setattr", "hasattr", "delattr")):
        return True
    elif function == "getattr":
        members.attribute(f, scope, call, pattern_of(key), way)
    elif function in ("setattr", "delattr"):
        act = Act.SET if function == "setattr" else Act.DELETE
        members.write(f, act, syntax.text_in(key), scope, call, way, rest[0] if rest else None)
    elif function in ("hasattr", "len"):
        if not way.steps:
            f.touch(Act.READ, syntax.text_in(key) if key else "__len__", scope, call, way)
    elif function == "type" and len(call.args) == 1:
        f.reach(scope, call, None if way.steps else way.behind(CALL))
    elif name in ("builtins.vars", "builtins.dir", "inspect.getmembers") and way.is_collection:
        listed = way.rest.behind(ITEM, 1) if name == "inspect.getmembers" else way
        f.reach(scope, call, None if function == "dir" else listed)
    elif name in ("builtins.dir", "inspect.getmembers") and not position:
        f.touch(Act.WALK, "__dict__", scope, call, way.rest)
        if name == "inspect.getmembers":
            f.read_field(ANY_NAME, scope, call, ITEM, 1)
    elif function == "vars":
        members.table(f, scope, call, "__dict__", way.rest)
    elif name.endswith(".__new__") and way.steps == (CALL,):
        f.reach(scope, call, way.rest)
        if not any(getattr(each, "name", "") == "__new__" for each in syntax.ancestors(scope.file, call)):
            f.touch(Act.BYPASS, None, scope, call, way.rest)
    else:
        return False
    return True


def _is_kept(f: Follower, scope: Scope, call: ast.Call, argument: Argument, way: Way, name: str) -> bool:
    """The functions and methods that put a value into a collection."""
    method, keyword = name.rpartition(".")[2], getattr(argument, "arg", None)
    receiver = call.func.value if isinstance(call.func, ast.Attribute) else None
    position = next((index for index, each in enumerate(call.args) if each is argument), 0)
    element = f.part(way)
    if name in ("builtins.enumerate", "builtins.zip"):
        members.note_iteration(f, scope, call, way)
        f.reach(scope, call, element and element.behind(ITEM, 1 if method == "enumerate" else position))
    elif name in ("builtins.map", "builtins.filter") and position:
        members.note_iteration(f, scope, call, way)
        if element and not isinstance(call.args[0], ast.Constant):
            members.callback(f, scope, call.args[0], element)
        f.reach(scope, call, f.elements(way) if method == "filter" else None)
    elif name in ("builtins.map", "builtins.filter") or (name in _WITH_A_KEY and keyword == "key"):
        if not way.steps:
            f.touch(Act.CALL, None, scope, call, way)
        f.reach(scope, call, way.rest.behind(ITEM) if way.steps[:1] == (CALL,) else None)
    elif name in _MAPPINGS:
        value = element and (f.part(element, 1) if element.steps[:1] == (1,) else element)
        f.reach(scope, call, way.behind(keyword) if keyword else value and value.behind(ITEM))
    elif name in (libraries.NAMESPACE, "argparse.Namespace") and keyword:
        f.field(keyword, way)
        f.reach(scope, call, way.holder)
    elif name == "functools.partial":
        _partial(f, scope, call, argument, way)
    elif receiver is None or not (
        name.startswith((".", "builtins.", "collections.", "torch.nn.", "queue.", "weakref."))
    ):
        return False
    elif method in _STORING_BY_NAME and (position or keyword):
        f.field(pattern_of(call.args[0] if call.args else None), way)
        f.alias(scope, receiver, way.holder)
        if last_name(receiver) != "self":  # It may be a container.
            f.alias(scope, receiver, way.behind(ITEM))
    elif method in _STORING_ONE and (f.is_module(way) or method != "add"):
        f.alias(scope, receiver, way.behind(ITEM))
        f.reach(scope, call, way if method == "setdefault" else None)
    elif method in ("extend", "update"):
        if kept := way.behind(keyword) if keyword else f.elements(way):
            f.alias(scope, receiver, kept)
    elif method in _FINDING:
        f.reach(scope, call, way if position else None)
    else:
        return False
    return True


def _partial(f: Follower, scope: Scope, call: ast.Call, argument: Argument, way: Way) -> None:
    if call.args[:1] == [argument]:
        f.reach(scope, call, way)
        return
    inner = ast.copy_location(ast.Call(call.args[0], call.args[1:], call.keywords), call)
    for callee in f.meanings.called(scope, call.args[0]):
        given_to(
            f, scope, inner, argument, way, callee if not isinstance(callee, str) or not f.is_module(way) else None
        )
