"""Asks the real torch.fx what a Proxy passes for, which containers a graph holds, and what torch's layers call.

python tests/operations/objects.py

It renews `knowledge/facts_of_objects.txt`, which `knowledge/objects.py` explains.
"""

import ast
import collections
import collections.abc
import inspect
import numbers
import textwrap
import types
from contextlib import suppress
from pathlib import Path

import torch
from torch.nn.modules import utils

PATH = Path(__file__).parents[2] / "fxlint" / "knowledge" / "facts_of_objects.txt"


def abstract_bases(value):
    homes = ((home, name) for home in (collections.abc, numbers) for name in home.__all__ if name != "ByteString")
    return [name for home, name in homes if isinstance(value, getattr(home, name))]


def raises(function):
    try:
        torch.fx.Tracer().trace(lambda x: function(x))
    except Exception:
        return True
    return False


def containers(kind):
    """Those that can be built from a dict, or only from a list, and that a graph refuses as an argument."""
    named = [(f"collections.{name}", getattr(collections, name)) for name in collections.__all__]
    for name, cls in [*named, ("types.MappingProxyType", types.MappingProxyType)]:
        with suppress(Exception):
            made = cls({"key": 1})
            if isinstance(made, kind) and not isinstance(made, collections.UserString):
                wrap = cls if kind is collections.abc.Mapping else lambda given, cls=cls: cls(given.values())
                yield from [name] * raises(lambda x, wrap=wrap: x.method(wrap({"key": x})))


def makers_of_tuples():
    for name, function in vars(utils).items():
        with suppress(Exception):
            if (
                inspect.isfunction(function)
                and set(function(3)) == {3}
                and raises(lambda x, function=function: function(x.size(0)))
            ):
                yield f"{utils.__name__}.{name}"


def given_the_input():
    """The methods that the `forward` of some layer calls on `self`, with its own first argument in first place."""
    layers = {base for cls in vars(torch.nn).values() if inspect.isclass(cls) for base in cls.__mro__}
    for cls in (each for each in layers if inspect.isfunction(vars(each).get("forward"))):
        function = ast.parse(textwrap.dedent(inspect.getsource(cls.forward))).body[0]
        for call in (each for each in ast.walk(function) if isinstance(each, ast.Call) and each.args):
            owner, _, name = ast.unparse(call.func).partition(".")
            is_input = [ast.unparse(call.args[0])] == [each.arg for each in function.args.args[1:2]]
            yield from [name] * (owner == "self" and is_input and inspect.isfunction(getattr(cls, name, None)))


def giving_plain_values():
    """The functions of torch and the members of a tensor that its stubs declare to be numbers, flags or types."""
    plain, found = (
        {"_int", "_int | SymInt", "_bool", "_float", "_dtype", "_device", "_layout", "str"},
        collections.defaultdict(set),
    )
    folder = Path(torch.__file__).with_name("_C")
    functions, classes = (
        ast.parse((folder / f"{name}.pyi").read_text()) for name in ("_VariableFunctions", "__init__")
    )
    (tensor,) = (each for each in classes.body if getattr(each, "name", "") == "TensorBase")
    for each in (*functions.body, *tensor.body):
        if isinstance(each, ast.FunctionDef) and each.returns:
            found[each.name].add(ast.unparse(each.returns))
        elif isinstance(each, ast.AnnAssign):
            found[each.target.id].add(ast.unparse(each.annotation))
    return [name for name, kinds in found.items() if kinds <= plain and not name.startswith(("_", "is_"))]


def facts():
    rows = {
        "a-proxy-is": abstract_bases(torch.fx.Proxy(torch.fx.Graph().placeholder("x"))),
        "a-tensor-is": abstract_bases(torch.ones(1)),
        "foreign-mappings": containers(collections.abc.Mapping),
        "foreign-sequences": containers(collections.abc.Sequence),
        "making-tuples": makers_of_tuples(),
        "giving-plain-values": giving_plain_values(),
        "given-the-input": given_the_input(),
    }
    return "".join(f"{word} {' '.join(sorted(set(names)))}\n" for word, names in rows.items())


if __name__ == "__main__":
    PATH.write_text(facts())
