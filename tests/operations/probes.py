"""Calls of torch's functions and tensor methods on its own sample inputs, with a traced value in each position."""

import warnings
from contextlib import suppress
from functools import reduce
from itertools import islice
from typing import NamedTuple

import torch

SAMPLES = 40


class Probe(NamedTuple):
    name: str
    """`torch.add`, or `add` for the method of a real tensor."""
    slot: str
    """A position or a keyword, with `[]` where the Proxy is the first of a list."""
    beside_traced: bool
    """Whether the first argument is traced too."""
    code: str
    """The call, in which `x` is traced and `self.real` is a real tensor."""
    is_refused: bool


def probes(every=1):
    from torch.testing._internal.common_methods_invocations import op_db

    found = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for op in op_db[::every]:
            for name, function in spellings(op.name):
                for arguments in samples(op, function):
                    for probe in _of_call(name, function, arguments):
                        found.setdefault(probe.code, probe)
    return list(found.values())


def spellings(name):
    if not name.rpartition(".")[2].startswith("_"):
        with suppress(AttributeError):
            yield f"torch.{name}", reduce(getattr, name.split("."), torch)
        if callable(getattr(torch.Tensor, name, None)):
            yield name, lambda tensor, *rest, **named: getattr(tensor, name)(*rest, **named)


def samples(op, function, least_rows=0):
    """The arguments by slot, of one call for each combination of types that runs."""
    types, seen = op.supported_dtypes("cpu"), set()
    dtype = next((each for each in (torch.float32, torch.int64, torch.complex64, torch.bool) if each in types), None)
    with suppress(Exception):
        for sample in islice(op.sample_inputs("cpu", dtype), SAMPLES):
            arguments = {**dict(enumerate([sample.input, *sample.args])), **sample.kwargs}
            form = tuple((slot, type(value), _is_filled(value)) for slot, value in arguments.items())
            form += tuple(type(value) is int and value < 0 for value in arguments.values() if least_rows)
            rows = len(sample.input) if torch.is_tensor(sample.input) and sample.input.dim() else 0
            if rows >= least_rows and form not in seen and None not in map(_written, arguments.values()):
                with suppress(Exception):
                    call(function, arguments)
                    seen.add(form)
                    yield arguments


def _of_call(name, function, arguments):
    is_method, first = not name.startswith("torch."), arguments[0]
    if is_method and not torch.is_tensor(first):
        return
    for slot, value in list(arguments.items())[is_method:]:
        if isinstance(value, (bool, type(None), slice)) or (isinstance(value, str) and slot != "device"):
            continue
        for is_inside in (False, True)[: 1 + _is_filled(value)]:
            for beside in (False, True)[: 1 + (slot != 0 and not is_method and torch.is_tensor(first))]:
                proxy = _written(value[0] if is_inside else value, traced=True)
                code = {each: _written(given) for each, given in arguments.items()} | ({0: "x"} if beside else {})
                code[slot] = f"[{', '.join([proxy, *map(_written, value[1:])])}]" if is_inside else proxy

                def run(x, slot=slot, value=value, is_inside=is_inside, beside=beside):
                    changed = {slot: [x, *value[1:]] if is_inside else x} | ({0: x} if beside else {})
                    call(function, arguments | changed)

                yield Probe(name, f"{slot}{'[]' * is_inside}", beside, _source(name, code), _raises(run))


def _raises(run):
    try:
        torch.fx.Tracer().trace(lambda x: run(x))
    except Exception:
        return True
    return False


def call(function, arguments):
    named = {slot: value for slot, value in arguments.items() if isinstance(slot, str)}
    return function(*(value for slot, value in arguments.items() if slot not in named), **named)


def _source(name, code):
    parts = [f"{slot}={value}" if isinstance(slot, str) else value for slot, value in code.items()]
    return f"{name}({', '.join(parts)})" if name.startswith("torch.") else f"{parts[0]}.{name}({', '.join(parts[1:])})"


def _is_filled(value):
    return isinstance(value, (list, tuple)) and bool(value)


def _written(value, traced=False):
    if torch.is_tensor(value):
        return "x" if traced else "self.real"
    if isinstance(value, (list, tuple)):
        parts = list(map(_written, value))
        whole = "x.unbind()" if value and torch.is_tensor(value[0]) else "x.shape"
        return None if None in parts else whole if traced else f"[{', '.join(parts)}]"
    if isinstance(value, (int, float, complex)) and not isinstance(value, bool):
        return "x.size(0)" if traced else repr(value) if value == value and abs(value) < 1e30 else "1.0"
    if traced:
        return "x.dtype" if isinstance(value, torch.dtype) else "x.device"
    return repr(value) if isinstance(value, (bool, str, type(None), torch.dtype, torch.memory_format)) else None
