"""Applies the safe fixes to a project, and runs it before and after with the real torch."""

import importlib
import linecache
import sys
import warnings
from contextlib import contextmanager, redirect_stderr
from functools import partial
from io import StringIO
from itertools import zip_longest
from typing import NamedTuple

import torch
from torch.utils._pytree import tree_leaves

import fxlint
from safety import trainer_runs
from safety.trainer_programs import TrainerProgram

SHAPES = ((2, 4), (3, 2), (1, 5), (2, 0))
_MODULES = ("use", "network", "tools", "recdata", "train", "actions")


class Raised(str):
    """The type of an error."""


class Verdict(NamedTuple):
    outcome: str
    """`left`, `fixed`, or what is wrong."""
    has_withdrawn_fix: bool = False


def judge(program, folder):
    """`left`, `fixed`, or what is wrong."""
    return verdict(program, folder).outcome


def verdict(program, folder):
    before, after, files = folder / "before", folder / "after", program.files()
    for root in (before, after):
        write(files, root)
    result = fxlint.fix_paths(after, config=after / "pyproject.toml")
    withdrawals = [each for each in result.warnings if "was withdrawn" in each]
    faults = [each.message for each in result.remaining if each.code == "FX004"]
    faults += [each for each in result.warnings if each not in withdrawals]
    if faults or not result.changed:
        return Verdict(faults[0] if faults else "left", bool(withdrawals))
    difference = _training_difference if isinstance(program, TrainerProgram) else _difference
    return Verdict(difference(program, before, after) or "fixed", bool(withdrawals))


def write(files, root):
    root.mkdir(parents=True)
    for name, text in files.items():
        (root / name).write_text(text)


def _difference(program, before, after):
    expected, got = behaviour(program, before), behaviour(program, after)
    for name, value in expected.items():
        may_improve = name == "fx" or (name in program.observers and program.observers[name].compiles)
        if not (may_improve and isinstance(value, Raised)) and not _same(value, got.get(name)):
            return _change(name, value, got.get(name))
    return None


def _training_difference(program, before, after):
    saved = before.parent / "saved_before.pt"
    if program.saving:
        with _running(before):
            trainer_runs.save_whole(program.saving, saved)
    expected, got = training(program, before, saved), training(program, after, saved)
    if program.is_harmless and expected[-1] != "finished":
        return f"the generator is at fault: a harmless trainer {expected[-1]} before the fix"
    for number, (one, other) in enumerate(zip_longest(expected, got)):
        if not _same(one, other):
            return _change(f"observation {number}", one, other)
    return None


def training(program, root, saved):
    """What the model that was `saved` whole gives, if there is one, and then what the trainer observes."""
    seen, saving = [], program.saving
    with _running(root):
        if saving:
            seen.append(_outcome(partial(trainer_runs.run_saved, saving, saved)))
        return seen + trainer_runs.train(root / "checkpoint.pt", saved if saving and saving.loads else None)


def _change(name, old, new):
    old, new = (" ".join(str(each).split())[:60] for each in (old, new))
    return f"{name}: {old} became {new}"


def behaviour(program, root):
    with _running(root):
        use, inputs = importlib.import_module("use"), importlib.import_module("recdata").inputs
        steps = {f"run {shape}": partial(_run, use, inputs(*shape)) for shape in SHAPES}
        steps["checkpoint"] = lambda: list(use.build().state_dict().items())
        steps["fx"] = partial(_traced, use, inputs(*SHAPES[0]))
        for name in program.observers:
            steps[name] = partial(getattr(use, name), inputs(*SHAPES[0]))
        return {name: _outcome(step) for name, step in steps.items()}


def _run(use, inputs):
    model = use.build()
    output = model(*inputs)
    output.square().sum().backward()
    return output, [parameter.grad for parameter in model.parameters()]


def _traced(use, inputs):
    model = use.build()
    return torch.fx.symbolic_trace(model)(*inputs)


def _outcome(step):
    torch.manual_seed(0)
    if "torch._dynamo" in sys.modules:
        torch.compiler.reset()
        # Every project's files have the same names, and the compiler keeps modules by name.
        torch._dynamo.symbolic_convert._import_module.cache_clear()
        for wrappers in (torch._dynamo.external_utils, torch.utils._contextlib):
            for name in _MODULES:
                vars(wrappers).pop(f"__import_{name}", None)
    try:
        return step()
    except Exception as error:
        return Raised(type(error).__name__)


def _same(one, other):
    ones, others = tree_leaves(one), tree_leaves(other)
    return len(ones) == len(others) and all(map(_same_leaf, ones, others))


def _same_leaf(a, b):
    if torch.is_tensor(a) and torch.is_tensor(b):
        return a.shape == b.shape and a.dtype == b.dtype and torch.allclose(a, b, 1e-5, 1e-6, equal_nan=True)
    return type(a) is type(b) and a == b


@contextmanager
def _running(root):
    with _importing_from(root), warnings.catch_warnings(), redirect_stderr(StringIO()):
        warnings.simplefilter("ignore")
        yield


@contextmanager
def _importing_from(root):
    """`torch.fx.wrap` keeps a table for the whole process, which would make every later trace slower."""
    wraps = torch.fx._symbolic_trace._wrapped_fns_to_patch
    known = set(wraps)
    sys.path.insert(0, str(root))
    try:
        yield
    finally:
        sys.path.remove(str(root))
        for name in _MODULES:
            sys.modules.pop(name, None)
        for key in [key for key in wraps if key not in known and str(root) in str(wraps[key].get("__file__"))]:
            del wraps[key]
        linecache.clearcache()
