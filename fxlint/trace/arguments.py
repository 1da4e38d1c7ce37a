"""What fx's `create_arg` refuses to put into a graph."""

from __future__ import annotations

import ast
import re

from fxlint.budget import MAX_STORED_DEPTH
from fxlint.knowledge import arrays, libraries, objects, operations, proxies
from fxlint.program.classes import Class, last_name
from fxlint.program.definitions import Function, Library, Value
from fxlint.trace.values import (
    Collection,
    Config,
    Const,
    Either,
    Instance,
    Module,
    Op,
    Parameter,
    Partial,
    Traced,
    options,
)

_DTYPES = frozenset({"bfloat16", "bool", "double", "float", "half", "int", "long"})


def is_plainly_storable(value: Value) -> bool:
    return type(value) is Const or (isinstance(value, Traced) and value.op is not Op.CONSTRUCT)


def unstorable(value: Value, depth: int = MAX_STORED_DEPTH) -> str | None:
    """What is certain to be refused in a value, as a noun phrase."""
    if type(value) is Const:
        return None
    if isinstance(value, Traced):
        parts, depth = value.inputs if value.op is Op.CONSTRUCT and value.target else [], depth - 1
    elif type(value) is Either:
        parts = options(value)
    elif (found := _itself(value)) or type(value) is not Collection:
        return found
    else:
        parts, depth = [entry.value for entry in value.entries], depth - 1
    if depth >= 0:
        for part in parts:
            if found := unstorable(part, depth):
                return found
    return None


def numpy_kind(value: Value) -> str | None:
    for each in options(value):
        if type(each) is Config and each.hint and each.hint.name in arrays.KINDS:
            return each.hint.name
    return None


def is_dtype(name: str) -> bool:
    package, _, last = name.rpartition(".")
    return package == "torch" and (last in _DTYPES or bool(re.fullmatch(r"(u?int|float|complex)\d+", last)))


def _may_be_a_tensor(view: Collection) -> bool:
    """`values()` of an object of unknown type is one if that is a jagged or sparse tensor, and no dict."""
    call = view.site.node if view.site and view.entries else None
    is_untyped = all(each.repeated and type(each.value) is Config and not each.value.hint for each in view.entries)
    return is_untyped and isinstance(call, ast.Call) and last_name(call) == "values"


def _itself(value: Value) -> str | None:
    if isinstance(value, Config):
        return _declared(value)
    if isinstance(value, Parameter):
        return "a parameter that no module owns" if value.site and not value.holder else None
    if isinstance(value, Collection):
        if value.library:
            return f"an instance of `{value.library.rpartition('.')[2]}`"
        kinds = {"set": "a set", "iterator": "an iterator or a view of a dict"}
        return None if _may_be_a_tensor(value) else kinds.get(value.type)
    if isinstance(value, Instance) and not isinstance(value, Module):
        is_refused = _is_plain(value.cls) if value.cls else value.library == libraries.NAMESPACE
        return f"an instance of `{value.type_name}`" if is_refused else None
    if isinstance(value, Library):
        return f"`{value.name.removeprefix('builtins.')}`" if _is_callable(value.name) else None
    if isinstance(value, Partial):  # A method with a decorator may be some kind of property.
        is_sure = not (isinstance(value.callee, Function) and getattr(value.callee.node, "decorator_list", None))
        return "a function" if is_sure else None
    return "a function" if isinstance(value, Function) else "a class" if isinstance(value, Class) else None


def _declared(setting: Config) -> str | None:
    hint = setting.hint
    if hint is None:
        return None
    if hint.cls:
        return f"an instance of `{hint.cls.name}`" if _is_plain(hint.cls) and hint.cls.method("__init__") else None
    if hint.name in libraries.TABLE_CONFIGS:
        return "the config of a table"
    return {arrays.ARRAY: "a NumPy array", arrays.INTEGER: "a NumPy scalar", "set": "a set"}.get(hint.name)


def _is_plain(cls: Class) -> bool:
    """Whether fx knows no way to store the objects of a class."""
    has_metaclass = any(isinstance(each.node, ast.ClassDef) and each.node.keywords for each in cls.mro)
    is_known = cls.is_fully_known and cls.lineage <= libraries.PLAIN_BASES | objects.FOREIGN_BASES and not has_metaclass
    return is_known and not (cls.is_record or cls.method("__fx_create_arg__"))


def _is_callable(name: str) -> bool:
    package, _, last = name.rpartition(".")
    if package == "torch":
        return name in proxies.LEGACY_CONSTRUCTORS or last in operations.TENSOR_METHODS - _DTYPES
    if package == "builtins":
        return last.islower() and not last.startswith("_")
    is_legacy = package == "torch.cuda" and last.endswith("Tensor")
    return is_legacy or package == "torch.nn.functional" or libraries.is_module_class(name)
