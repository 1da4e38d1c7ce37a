"""Where torch.export differs from fx: its tensors have sizes and types, and every operation on them is a node."""

from math import prod

from fxlint.knowledge import libraries, pipelining
from fxlint.knowledge.operations import Kind
from fxlint.program.definitions import Value
from fxlint.trace import tree
from fxlint.trace.staging import Cut, Treatment
from fxlint.trace.values import (
    FALSE,
    NONE,
    TRUE,
    Arguments,
    Collection,
    Config,
    Const,
    Entry,
    Module,
    Op,
    Parameter,
    Tensor,
    Traced,
    leaves,
    options,
)
from fxlint.tracer import graph
from fxlint.tracer.machine import Machine, Node

_ROW_COUNTS = ("numel", "nelement", "size", "shape")


def attribute(m: Machine, tensor: Traced, name: str, node: Node) -> Value | None:
    return _answer(m, tensor, name, Arguments([], {}), node) if pipelining.is_concrete(name) else None


def method(m: Machine, receiver: Value, name: str, arguments: Arguments, node: Node) -> Value | None:
    """The result of a method or function of a tensor, where that is no node."""
    first = options(receiver)[-1]
    if not isinstance(first, Traced):
        return None
    if pipelining.is_concrete(name) or (name == "type" and not arguments.all):
        return _answer(m, first, name, arguments, node)
    if name == "tolist":
        number = graph.add_node(m, Op.METHOD, name, Arguments([receiver], {}), node, Kind.NUMBER)
        return Collection("list", [Entry(number, repeated=True)], m.site(node))
    return receiver if name == "contiguous" and first.op is Op.INPUT else None


def _answer(m: Machine, tensor: Traced, name: str, arguments: Arguments, node: Node) -> Value:
    asked = tuple(each.value if isinstance(each, Const) else each for each in arguments.all)
    if not (tensor.selection and name in _ROW_COUNTS and asked in ((), (0,))):
        return m.memo.setdefault((tensor, name, asked), Config(plain=True))
    rows = graph.add_node(m, Op.METHOD, "size", Arguments([tensor], {}), node, Kind.NUMBER)
    if asked or name not in ("size", "shape"):
        return rows
    shape = Config(plain=True)
    shape.derived["item", 0] = rows
    return shape


def library_call(m: Machine, name: str, arguments: Arguments, node: Node) -> Value | None:
    package, _, last = name.rpartition(".")
    first = arguments.all[0] if arguments.all else NONE
    if name == pipelining.PIPE_SPLIT:
        m.events.add(Cut(m.site(node), None))
        return NONE
    if name in pipelining.CLOCKS:
        return Config(plain=True, volatile=name)
    if last.startswith("has_torch_function"):
        return FALSE
    if package.startswith("torch.nn.utils") and last == "spectral_norm":
        m.mark(first, Treatment.SPECTRAL_NORM, node)
    if name == "torch.nn.Parameter" and not m.tracing:
        return _parameter(m, arguments, node)
    if last == "from_pretrained" and libraries.is_module_class(package):
        layer = Module(None, package, m.site(node))
        _freeze_unless(m, layer, _negated(arguments.get(1, "freeze") or TRUE), node)
        return layer
    if package == "torch" and last in pipelining.FACTORIES:
        return _made(m, name, arguments, node)
    if package == "torch" and arguments.positional and last != "is_tensor":
        return method(m, first, last, arguments._replace(positional=arguments.positional[1:]), node)
    return None


def _made(m: Machine, name: str, arguments: Arguments, node: Node) -> Value:
    if m.tracing:
        return graph.add_node(m, Op.FUNCTION, name, arguments, node, Kind.TENSOR)
    tensor, sizes = Tensor(m.site(node)), [leaf for each in arguments.positional for leaf in leaves(each)]
    known = [each.value for each in sizes if isinstance(each, Const) and isinstance(each.value, int)]
    if name.rpartition(".")[2] in pipelining.FILLING_FACTORIES and len(known) == len(sizes) and not arguments.open:
        m.memo[tensor, "numel"] = Const(prod(known))
    return tensor


def _parameter(m: Machine, arguments: Arguments, node: Node) -> Parameter:
    parameter, size = Parameter(), m.memo.get((arguments.get(0, "data"), "numel"))
    parameter.size = size.value if isinstance(size, Const) and isinstance(size.value, int) else None
    _freeze_unless(m, parameter, arguments.get(1, "requires_grad") or TRUE, node)
    return parameter


def _negated(flag: Value) -> Value:
    return Const(not flag.value) if isinstance(flag, Const) else flag


def _freeze_unless(m: Machine, subject: Value, is_trained: Value, node: Node) -> None:
    """What may be frozen counts as frozen."""
    if not (isinstance(is_trained, Const) and is_trained.value):
        m.mark(subject, Treatment.FROZEN, node)


def note_treatment(m: Machine, subject: Value, name: str, arguments: Arguments, node: Node) -> None:
    """`name` is a method of a module or parameter, or an attribute that is given the one argument."""
    flag = arguments.all[0] if arguments.all else TRUE
    if name in ("requires_grad", "requires_grad_"):
        _freeze_unless(m, subject, flag, node)
    elif name == "eval" or (name == "train" and isinstance(flag, Const) and not flag.value):
        m.mark(subject, Treatment.IN_EVAL_MODE, node)
    elif name in pipelining.BACKWARD_HOOKS:
        m.mark(subject, Treatment.BACKWARD_HOOK, node)
    elif name == "load_state_dict":
        m.mark(subject, Treatment.RUN, node)


def parameters_of(m: Machine, module: Module, node: Node, *, named: bool) -> Collection:
    """One stands for all."""
    every = Parameter()
    every.holder = (module, tree.ANY_NAME)
    element = Collection("tuple", [Entry(Config(plain=True)), Entry(every)]) if named else every
    return Collection("iterator", [Entry(element, repeated=True)], m.site(node))
