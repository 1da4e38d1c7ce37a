"""What the arguments of `forward` become when torch.export is given an example of them."""

import ast

from fxlint.knowledge.operations import Kind
from fxlint.program.definitions import Value
from fxlint.program.hints import read_hint
from fxlint.trace.staging import given_for
from fxlint.trace.values import NONE, Arguments, Collection, Config, Const, Op, Tensor, is_none
from fxlint.tracer import graph
from fxlint.tracer.machine import Machine, Node
from fxlint.tracer.placeholders import setting


def input_for(m: Machine, example: Arguments, parameter: ast.arg, default: Value | None, node: Node) -> Value:
    function = m.frame.function  # A Sequential has none.
    given = given_for(example, function.node.args, parameter.arg) if function else example.get(0, parameter.arg)
    hint = read_hint(m.symbols, parameter.annotation, m.frame.scope)

    def faked(value: Value | None) -> Value:
        if isinstance(value, Collection):
            return Collection(value.type, [entry._replace(value=faked(entry.value)) for entry in value.entries])
        if isinstance(value, Const):
            return value
        tensor = graph.add_node(m, Op.INPUT, parameter.arg, Arguments([], {}), node, Kind.TENSOR)
        tensor.target = value
        if not isinstance(value, Tensor) and hint and hint.kind is not Kind.TENSOR:
            tensor.certain = False
            graph.typed(tensor, hint)
        return tensor

    if isinstance(given, (Tensor, Collection, Const)):
        return faked(given)
    if given is None and default and not (example.open and is_none(default)):
        return default
    if hint and hint.is_plain:
        return default or setting(m, hint, None, node)
    if given is None and default:
        return m.any_of([NONE, faked(None)])
    return Config(hint) if hint and hint.cls and hint.cls.is_module else faked(given)
