"""What taking an attribute or an item does, with the methods of `nn.Module` and of Python's collections."""

from __future__ import annotations

import ast
from fnmatch import fnmatchcase

from fxlint.knowledge import handling, libraries, operations
from fxlint.program.classes import last_name, self_name
from fxlint.program.escapes.follower import Follower
from fxlint.program.escapes.meanings import Code, value_given_to
from fxlint.program.escapes.touches import ANY_NAME, CALL, ITEM, Act, Step, Way, pattern_of
from fxlint.source import syntax
from fxlint.source.scope import Scope

_SETTERS = ("add_module", "register_module", "register_buffer", "register_parameter", "__setattr__")
_TABLES = ("__dict__", "_modules", "_buffers", "_parameters")
_RETURNING_SELF = libraries.MODULE_METHODS_RETURNING_SELF | {"share_memory", "type", "xpu"}
_OF_STRUCTURE = libraries.CHILD_VIEWS | {"apply", "get_submodule", "set_submodule", "__delattr__", *_SETTERS}
_GIVING_ONE = ("get", "pop", "setdefault", "popleft", "__getitem__")


def attribute(f: Follower, scope: Scope, node: ast.expr, name: str, way: Way) -> None:
    """`node` takes an attribute, whose name may be a pattern, from a value."""
    if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
        _target(f, scope, node, None if name in _TABLES else name, way)
    elif way.is_collection:
        _of_collection(f, scope, node, name, way)
        if f.is_module(way) and not way.rest.steps and (name in libraries.MODULE_METHODS or name in _OF_STRUCTURE):
            _of_object(f, scope, node, name, way.holder)
            f.reach(scope, call_of(scope, node) or node, way if name in _RETURNING_SELF else None)
    elif way.steps:
        _of_class(f, scope, node, name, way)
    else:
        _of_object(f, scope, node, name, way)


def item(f: Follower, scope: Scope, node: ast.Subscript, way: Way) -> None:
    index = node.slice
    key = index.value if isinstance(index, ast.Constant) and isinstance(index.value, (int, str)) else None
    if not isinstance(node.ctx, ast.Load):
        if f.is_module(way) and not way.steps:
            f.touch(Act.FILL, None, scope, node, way)
        else:
            _target(f, scope, node, syntax.text_in(index), way)
        return
    if not way.steps:
        f.touch(Act.READ, "__getitem__" if syntax.text_in(index) is None else "__getitem__ by name", scope, node, way)
    if isinstance(index, ast.Slice) and way.is_collection:
        f.reach(scope, node, f.elements(way))
    elif way.steps[:1] == (CALL,):
        f.reach(scope, node, way)  # A generic class.
    elif way.steps or way.depth < len(f.subject.address) or not any(type(n) is ast.Call for n in syntax.walk(index)):
        f.reach(scope, node, f.part(way, key))  # A tensor that is indexed by another gives a copy.


def note_iteration(f: Follower, scope: Scope, node: ast.expr, way: Way) -> None:
    if not way.steps:
        f.touch(Act.READ, "__iter__", scope, node, way)


def write(
    f: Follower, act: Act, name: str | None, scope: Scope, node: ast.expr, way: Way, value: ast.expr | None
) -> None:
    if (
        way == Way((CALL,))
        and value
        and (last_name(value) == "property" or not (name or isinstance(value, ast.Constant)))
    ):
        f.escape(scope, node, way, "is given a member that may run code")
    elif way == Way((CALL,)) and isinstance(value, (ast.Name, ast.Attribute, ast.Lambda)):
        callback(f, scope, value, way.rest)  # A function becomes a method.
    way = way.rest if way.steps == (CALL,) else way
    if way.steps or way.is_holder or not f.concerns(way, name):
        return
    f.touch(act, name, scope, node, way, value)
    if value and name and way.depth < len(f.subject.address):
        f.alias(scope, value, Way(depth=way.depth + 1))


def table(f: Follower, scope: Scope, node: ast.expr, name: str, way: Way) -> None:
    """`node` gives the dict in which an object keeps its attributes or children."""
    user = syntax.parent(scope.file, node)
    call = call_of(scope, user) if isinstance(user, ast.Attribute) else None
    method, key = last_name(call) if call else "", call.args[0] if call and call.args else None
    of_tensors = name in ("_buffers", "_parameters")
    if isinstance(user, ast.Subscript) and user.value is node:
        if (
            syntax.text_in(user.slice) or not of_tensors
        ):  # A loop that swaps every tensor does no more than `.to(device)`.
            attribute(f, scope, user, pattern_of(user.slice), way)
    elif call and method in operations.ALL_CHANGING_METHODS:
        write(
            f,
            Act.DELETE if method.startswith(("pop", "clear")) else Act.SET,
            syntax.text_in(key),
            scope,
            call,
            way,
            None,
        )
    elif call and method == "get":
        attribute(f, scope, call, pattern_of(key), way)
    elif not (of_tensors or isinstance(user, ast.Compare)):
        f.touch(Act.WALK, name, scope, call or node, way)
        for each in _modules_below(f, way, is_deep=False) if name == "_modules" else ():
            f.reach(scope, node, each.behind(ITEM))
        if name == "__dict__":
            f.read_field(ANY_NAME, scope, node, ITEM)
        is_read_here = call or isinstance(user, (ast.For, ast.comprehension, ast.keyword, ast.Call))
        if not (is_read_here or way.is_holder):
            f.escape(scope, node, way, f"hands out its `{name}`")


def call_of(scope: Scope, node: ast.AST | None) -> ast.Call | None:
    user = syntax.parent(scope.file, node) if node else None
    return user if isinstance(user, ast.Call) and user.func is node else None


def callback(f: Follower, scope: Scope, function: ast.expr, way: Way) -> None:
    """A library calls a function with a value as its first argument."""
    for callee in f.meanings.called(scope, function):
        if isinstance(callee, Code):
            signature = callee.node.args
            first = (signature.posonlyargs + signature.args)[callee.skipped :][:1]
            for parameter in first or filter(None, [signature.vararg]):
                f.parameter(callee, parameter.arg, way if first else way.behind(ITEM))
        elif not (isinstance(callee, str) and callee.startswith(("builtins.", "."))):
            f.escape(scope, function, way, f"is given to {syntax.quoted(function)}, which cannot be followed")


def _target(f: Follower, scope: Scope, node: ast.expr, name: str | None, way: Way) -> None:
    act = Act.SET if isinstance(getattr(node, "ctx", None), ast.Store) else Act.DELETE
    if name == "__class__" and not way.is_holder:
        f.escape(scope, node, way, "is given another class")
    write(f, act, None if ANY_NAME in (name or "") else name, scope, node, way, value_given_to(scope, node))


def _of_collection(f: Follower, scope: Scope, node: ast.expr, name: str, way: Way) -> None:
    """A Python module counts as a dict of its globals."""
    call, step = call_of(scope, node), way.steps[0]
    if isinstance(step, str) and step != ITEM and (name == "__dict__" or fnmatchcase(step, name)):
        f.reach(scope, node, way if name == "__dict__" else way.rest)
    if ANY_NAME in name and step != ITEM:
        return
    if call is None or not (hasattr(dict, name) or hasattr(list, name) or name == "popleft"):
        f.read_field(name, scope, node)  # A named tuple or a container module has attributes too.
        if name in (*_GIVING_ONE, "values", "items"):
            f.escape(scope, node, way, f"lies in a collection that hands out its method `{name}`")
        elif call and step == ITEM and name not in libraries.MODULE_METHODS:
            f.reach(scope, call, way.rest)
        return
    key: Step | None = syntax.text_in(call.args[0]) if call.args else None
    element = f.part(way, key if name in _GIVING_ONE else None)
    steps = {"values": (ITEM,), "copy": (ITEM,), "items": (ITEM, 1), "popitem": (1,), **dict.fromkeys(_GIVING_ONE, ())}
    if element and name in steps:
        f.reach(scope, call, element.behind(*steps[name]))


def _of_class(f: Follower, scope: Scope, node: ast.expr, name: str, way: Way) -> None:
    """A function that returns the subject has none of these attributes, so it is treated alike."""
    call, made = call_of(scope, node), way.rest
    f.read_field(name, scope, node)
    if name == "__call__":
        f.reach(scope, node, way)
    elif name in ("__bases__", "__mro__", "__subclasses__"):
        f.reach(scope, call or node, way.behind(ITEM))
    elif name == "__new__" and call:
        f.reach(scope, call, made)
        if getattr(syntax.ancestors(scope.file, call)[2], "name", "") != "__new__" and "super()" not in ast.unparse(
            node
        ):
            f.touch(Act.BYPASS, None, scope, call, made)
    elif made == Way():
        f.touch(Act.READ, name, scope, node, made)
        f.reach(scope, node, f.part(made, name) if f.subject.address else None)
        methods = [method.node for cls in f.heirs if (method := cls.method(name))]
        classes = (each for each in syntax.ancestors(scope.file, node) if isinstance(each, ast.ClassDef))
        is_own = call and any(f.symbols.class_of(each, scope) in f.family for each in classes)
        if not is_own and (name == "__init__" or any(self_name(each) == "self" for each in methods)):
            f.touch(Act.BYPASS, None, scope, node, made)


def _of_object(f: Follower, scope: Scope, node: ast.expr, name: str, way: Way) -> None:
    call, is_computed = call_of(scope, node), ANY_NAME in name
    f.touch(Act.READ, None if is_computed else name, scope, node, way)
    f.read_field(name, scope, node)
    if name in _TABLES:
        table(f, scope, node, name, way)
    elif name == "__class__":
        f.reach(scope, node, way.behind(CALL))
    elif name == "__init__":
        if call and way == Way():
            f.construction(scope, call)
    elif f.is_module(way) and (
        name in libraries.MODULE_METHODS or name in _OF_STRUCTURE or name.startswith("register_")
    ):
        if call:
            _module_method(f, scope, call, name, way)
        elif name in _OF_STRUCTURE:
            f.escape(scope, node, way, f"hands out its method `{name}`")
        elif name in ("forward", "__call__"):
            f.touch(Act.CALL, None, scope, node, way)
    elif call and not way.is_holder and (_changes(name) or hasattr(dict, name) or name in handling.SHARING_MEMORY):
        _data_method(f, scope, call, name, way)
    elif call is None and name in operations.ALL_CHANGING_METHODS and not (way.is_holder or f.is_module(way)):
        f.escape(scope, node, way, f"hands out its method `{name}`")
    elif call is None or way.depth < f.subject.modules:
        f.reach(scope, node, f.part(way, None if is_computed else name))
    elif not (way.is_holder or f.is_module(way)):
        methods = [each for each in f.meanings.of(scope, node) if isinstance(each, Code)]
        for callee in (each for each in methods if each.skipped):
            f.parameter(callee, self_name(callee.node) or "", way)
        is_own = way.depth == 0 and f.heirs
        if not (methods or is_own or handling.is_method_of_data(name) or handling.is_logging(name)):
            f.escape(scope, call, way, f"runs `{name}`, which cannot be followed")


def _changes(method: str) -> bool:
    return method in operations.ALL_CHANGING_METHODS - {"add"} or (method.endswith("_") and not method.endswith("__"))


def _data_method(f: Follower, scope: Scope, call: ast.Call, name: str, way: Way) -> None:
    key = syntax.text_in(call.args[0]) if call.args else None
    if name == "values" and way.depth >= len(f.subject.address):  # Those of a jagged tensor.
        f.reach(scope, call, f.part(way))
    if name in handling.SHARING_MEMORY:
        f.reach(scope, call, way)
    elif _changes(name) and f.concerns(way, key if name in ("pop", "setdefault") else None):
        f.touch(Act.FILL, None, scope, call, way)
    if hasattr(dict, name) and (element := f.part(way, key if name in _GIVING_ONE else None)):
        _of_collection(f, scope, call.func, name, element.behind(ITEM))


def _module_method(f: Follower, scope: Scope, call: ast.Call, name: str, way: Way) -> None:
    given = [*call.args, *(each.value for each in call.keywords)]
    first = given[0] if given else None
    if name in _RETURNING_SELF:
        f.reach(scope, call, way)
    if name in libraries.CHILD_VIEWS or name == "apply":
        is_deep = "children" not in name
        f.touch(Act.DEEP_WALK if is_deep else Act.WALK, name, scope, call, way)
        for each in _modules_below(f, way, is_deep):
            if name != "apply":
                f.reach(scope, call, each.behind(ITEM, 1) if name.startswith("named") else each.behind(ITEM))
            elif first:
                callback(f, scope, first, each)
    elif name == "get_submodule":
        if (path := syntax.text_in(first)) and "." not in path:
            _of_object(f, scope, call, path, way)
        for each in () if path and "." not in path and not way.is_holder else _modules_below(f, way, is_deep=True):
            f.reach(scope, call, each)
    elif name == "set_submodule":
        for each in _modules_below(f, way, is_deep=True):
            write(f, Act.SET, (syntax.text_in(first) or "").rpartition(".")[2] or None, scope, call, each, None)
    elif name in (*_SETTERS, "__delattr__"):
        act = Act.DELETE if name == "__delattr__" else Act.SET
        if syntax.text_in(first) or name not in ("register_buffer", "register_parameter"):
            write(f, act, syntax.text_in(first), scope, call, way, given[1] if len(given) > 1 else None)
    elif name in ("forward", "__call__"):
        f.touch(Act.CALL, None, scope, call, way)
    elif f.subject.is_state and (steps := _steps_to_state(name, f.subject.modules > 0)) is not None:
        f.reach(scope, call, Way(steps, depth=f.subject.modules + 1))
    elif name == "compile":
        f.touch(Act.COMPILE, "torch.compile", scope, call, way)
    elif name.endswith("_hook") and first:
        f.touch(Act.HOOK, name, scope, call, way)
        callback(f, scope, first, way)


def _steps_to_state(method: str, of_a_layer: bool) -> tuple[Step, ...] | None:
    """Of a layer, its parameters are asked about, and of the start of an address, its buffers."""
    kind = "parameter" if of_a_layer else "buffer"
    return {f"{kind}s": (ITEM,), f"named_{kind}s": (ITEM, 1), "state_dict": (ITEM,), f"get_{kind}": ()}.get(method)


def _modules_below(f: Follower, way: Way, is_deep: bool) -> list[Way]:
    """The ways that the children of a module may have, or that it and all below it may have."""
    last = f.subject.modules
    if way.is_holder:
        return [way, *(Way(depth=depth) for depth in range(way.depth, (last if is_deep else way.depth) + 1))]
    depths = range(way.depth, last + 1) if is_deep else range(way.depth + 1, min(way.depth + 1, last) + 1)
    return [Way(depth=depth) for depth in depths]
