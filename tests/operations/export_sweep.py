"""Hands torch's operations, layers and distributions to torch.export, and writes down which of them need data.

python tests/operations/export_sweep.py

It renews `knowledge/facts_of_export.txt`, which `knowledge/exporting.py` explains.
"""

import contextlib
import io
import logging
import sys
import warnings
from collections import defaultdict
from itertools import islice
from pathlib import Path

import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.nn.utils import rnn
from torch.utils import _pytree as pytree

sys.path.insert(0, str(Path(__file__).parents[1]))

from operations.probes import call, samples, spellings

FORMS = 5
NEEDS_DATA = ("GuardOnDataDependentSymNode", "DataDependentOutputException", "DynamicOutputShapeException")
"""Other errors come from a sample's form, or from a kernel that one release lacks."""
NO_MEMORY = (
    "data pointer",
    "failed to unpack the object",
    "FakeTensor(",
    "data is not allocated",
    "not supported for tensor subclasses",
    "found a fake tensor",
)


class Calling(torch.nn.Module):
    def __init__(self, function, leaves, structure, selects):
        super().__init__()
        self.function, self.rest, self.selects = function, (leaves, structure), selects

    def forward(self, *tensors):
        tensors, (leaves, structure) = list(tensors), self.rest
        if self.selects:
            mask = torch.rand(len(tensors[0])) < 2
            tensors = [each[mask] if each.shape[:1] == mask.shape else each for each in tensors]
        given = [tensors.pop(0) if torch.is_tensor(each) else each for each in leaves]
        result = call(self.function, pytree.tree_unflatten(given, structure))
        return [each for each in pytree.tree_leaves(result) if torch.is_tensor(each)]


def outcome(function, arguments, selects=False):
    """`stops`, `selects` or `passes`. None where the sample shows nothing."""
    leaves, structure = pytree.tree_flatten(arguments)
    tensors = tuple(each for each in leaves if torch.is_tensor(each))
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            program = torch.export.export(Calling(function, leaves, structure, selects), tensors)
    except Exception as error:
        return "stops" if type(error).__name__ in NEEDS_DATA or any(map(str(error).__contains__, NO_MEMORY)) else None
    results = [each.meta.get("val") for each in program.graph.output_node().args[0] if each is not None]
    rows = [each.shape[0] for each in results[:1] if torch.is_tensor(each) and each.dim()]
    return "selects" if not selects and free_unbacked_symbols(rows) else "passes"


def of_operations(every):
    from torch.testing._internal.common_methods_invocations import op_db

    for op in op_db[::every]:
        for name, function in islice(spellings(op.name), 1):
            some = [each for each in samples(op, function, least_rows=2) if _has_rows(each)][:FORMS]
            for arguments in some + [{0: each[0]} for each in some if _runs(function, {0: each[0]})][:FORMS]:
                yield name if name.startswith("torch.") else f"torch.{name}", function, arguments


def of_layers(every):
    from torch.testing._internal.common_modules import module_db

    for info in (each for each in module_db[::every] if hasattr(torch.nn, each.module_cls.__name__)):
        with contextlib.suppress(Exception):
            inputs = info.module_inputs_func(info, "cpu", torch.float32, requires_grad=False, training=False)
            for each in islice((each for each in inputs if len(each.forward_input.args) == 1), FORMS):
                layer = info.module_cls(*each.constructor_input.args, **each.constructor_input.kwargs).eval()
                if _has_rows(arguments := {0: each.forward_input.args[0]}):
                    yield f"torch.nn.{info.module_cls.__name__}", layer, arguments


def of_distributions():
    for name in torch.distributions.__all__:
        cls = getattr(torch.distributions, name)
        if isinstance(cls, type) and issubclass(cls, torch.distributions.Distribution):
            for arguments in islice((each for each in _parameters() if _runs(cls, each)), 1):
                yield f"torch.distributions.{name}", cls, arguments


def _parameters():
    half, unit = torch.full((2,), 0.5), torch.ones(2)
    yield from ({0: half, 1: unit}, {0: half}, {0: half, 1: half}, {0: half, 1: torch.eye(2)}, {0: unit, 1: half})
    yield from ({0: unit, 1: half, 2: unit}, {0: half, 1: torch.ones(2, 1), 2: unit}, {0: 2, 1: half})
    yield {0: 3 * unit, 1: torch.eye(2)}


def of_the_rest():
    """What has no samples among torch's own."""
    steps, lengths, layer = torch.randn(3, 2, 4), torch.tensor([3, 2]), torch.nn.GRU(4, 4)
    # Packing passes, and gives something that nothing takes.
    for pack, arguments in ((rnn.pack_padded_sequence, {0: steps, 1: lengths}), (rnn.pack_sequence, {0: list(steps)})):
        yield f"torch.nn.utils.rnn.{pack.__name__}", lambda *given, pack=pack: layer(pack(*given))[1], arguments
    yield "torch.nn.utils.rnn.pad_sequence", rnn.pad_sequence, {0: list(steps)}
    yield "torch.nn.utils.rnn.unpad_sequence", rnn.unpad_sequence, {0: steps, 1: lengths}
    yield "torch.testing.assert_close", torch.testing.assert_close, {0: steps, 1: steps.clone()}
    yield "torch.repeat_interleave", torch.repeat_interleave, {0: lengths, 1: lengths}
    for name in ("data_ptr", "is_nonzero", "tolist"):
        one = torch.ones(1) if name == "is_nonzero" else torch.ones(3)
        yield f"torch.{name}", lambda tensor, name=name: getattr(tensor, name)(), {0: one}


def _has_rows(arguments):
    first = arguments[0]
    return torch.is_tensor(first) and first.layout == torch.strided and first.dim() and len(first) > 1 and first.numel()


def _runs(function, arguments):
    with contextlib.suppress(Exception):
        call(function, arguments)
        return True
    return False


def when(word, seen):
    """The calls of one operation that have an outcome, as the last part of a word. `seen` pairs the two."""
    hits, others = ([each for each, found in seen if (found == word) is wanted] for wanted in (True, False))
    if not others:
        return ""
    if any(len(each) == 1 for each in hits) and all(len(each) > 1 for each in others):
        return "-alone"
    for slot in range(1, 4):
        if all(torch.is_tensor(each.get(slot)) for each in hits) > any(torch.is_tensor(e.get(slot)) for e in others):
            return f"-by-{slot}"
    return "-sometimes"


def facts(every=1):
    """By name, the words of each operation that has any."""
    whole, selected = defaultdict(list), defaultdict(list)
    logging.disable(logging.CRITICAL)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.manual_seed(0)
        for calls in (
            of_operations(every),
            of_layers(every),
            islice(of_distributions(), 0, None, every),
            of_the_rest(),
        ):
            for name, function, arguments in calls:
                found = outcome(function, arguments)
                whole[name] += [(arguments, found)] * bool(found)
                if found == "passes" and _has_rows(arguments):
                    selected[name].append((len(arguments), outcome(function, arguments, selects=True)))
    logging.disable(logging.NOTSET)
    rows = {}
    for name, seen in sorted(whole.items()):
        words = [word + when(word, seen) for word in ("stops", "selects") if word in (found for _, found in seen)]
        if "stops" in (found for _, found in selected[name]):
            alone = {found for count, found in selected[name] if count == 1}
            words.append("needs-rows-alone" if alone == {"stops"} else "needs-rows-sometimes")
        rows[name] = words
    return rows


if __name__ == "__main__":
    found = facts()
    lines = [f"{name} {' '.join(words)}\n" for name, words in found.items() if words]
    (Path(__file__).parents[2] / "fxlint" / "knowledge" / "facts_of_export.txt").write_text("".join(lines))
    print(f"torch {torch.__version__}: {len(lines)} of {len(found)} operations need data in some way")
