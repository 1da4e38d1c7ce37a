"""Runs one stage on its rank under a real schedule, beside the whole model with gradient accumulation."""

import functools
import inspect
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from fxlint.verify.protocol import Check, Job, Outcome
from fxlint.verify.worker.compare import Comparison
from fxlint.verify.worker.devices import seed
from fxlint.verify.worker.errors import failed_with
from fxlint.verify.worker.reference import Reference, Replay
from fxlint.verify.worker.sharding import join_ranks
from fxlint.verify.worker.splitting import Splitter, announcing_cuts, pipelining
from fxlint.verify.worker.subject import Subject
from fxlint.verify.worker.values import Call, Leaves, copy_to, count_rows, flatten, snapshot, take_rows

_LEARNING_RATE = 1e-3


def check_schedule(job: Job, outcome: Outcome) -> None:
    splitter = Splitter(Replay(Subject(job), Reference.load(job)))
    pipe, is_training = splitter.captured()
    join_ranks(job, splitter.device)
    try:
        outcome.checks.append(_Rank(splitter, pipe, is_training).check())
    except Exception as error:
        while isinstance(error.__cause__, Exception):
            error = error.__cause__
        check = failed_with("schedule", error, job.project, f"{job.stages[job.rank]} fails")
        outcome.checks.append(replace(check, detail=re.sub(r"submod_(?:pp_)?(\d+)", r"stage \1", check.detail)))


class _Rank:
    def __init__(self, splitter: Splitter, pipe: Any, is_training: bool) -> None:
        self._splitter, self._job, self._count = splitter, splitter.job, pipe.num_stages
        self._handed = splitter.handed()
        if not is_training:
            self._handed.module.eval()
        self._trains = any(parameter.requires_grad for parameter in self._handed.module.parameters())
        self._stage = pipe.build_stage(self._job.rank, splitter.device)
        self._module: nn.Module = pipe.get_stage_module(self._job.rank)
        kind = getattr(pipelining(), f"Schedule{self._job.conditions.schedule}")
        options = {"scale_grads": False} if "scale_grads" in inspect.signature(kind).parameters else {}
        self._schedule = kind(self._stage, self._count, loss_fn=_loss if self._trains else None, **options)
        passes = itertools.count()
        self._module.register_forward_pre_hook(lambda *_: self._reseed(next(passes), self._job.rank))

    def check(self) -> Check:
        conditions, whole = self._job.conditions, self._handed.module
        comparison = Comparison("schedule", conditions, scaled=True)
        for step in range(conditions.steps):
            batch, where = self._splitter.batch(self._handed, self._count, step), f"stage {self._job.rank}"
            wanted, got = self._accumulate(batch, step), self._step(batch)
            if got is not None:
                comparison.add(_described(got), wanted, f"step {step + 1}")
            held, everything = _state(self._module), _state(whole)
            shared = [name for name in held if name in everything]
            comparison.add(
                {n: held[n] for n in shared}, {n: everything[n] for n in shared}, f"{where}, step {step + 1}"
            )
            _update(self._module)
            _update(whole)
        return comparison.check(
            f"{conditions.schedule} on {self._count} ranks matches gradient accumulation over {conditions.steps} steps"
        )

    def _reseed(self, micro_batch: int, stage: int) -> None:
        """Each rank has a generator of its own, so the whole model's starts anew at each cut."""
        torch.manual_seed(micro_batch * self._count + stage)

    def _accumulate(self, batch: Call, step: int) -> Leaves:
        seed(step)
        results = []
        for index, call in enumerate(in_micro_batches(batch, self._count), step * self._count):
            output = self._run_whole(call, functools.partial(self._reseed, index))
            if self._trains:
                torch.autograd.backward(_loss(output))
            results.append(_described(output))
        return joined(results)

    def _run_whole(self, call: Call, enter: Callable[[int], None]) -> Any:
        stages = itertools.count()
        enter(next(stages))
        with announcing_cuts(self._handed, lambda _: enter(next(stages))):
            return self._handed.module(*call.args, **call.kwargs)

    def _step(self, batch: Call) -> Any:
        args, kwargs = copy_to(batch, self._splitter.device) if self._stage.is_first else Call((), {})
        if self._stage.is_last and self._trains:
            kwargs = {**kwargs, "target": torch.zeros(self._count)}
        options = {} if self._job.conditions.return_outputs else {"return_outputs": False}
        return self._schedule.step(*args, **kwargs, **options)


def in_micro_batches(call: Call, count: int) -> Iterator[Call]:
    return (take_rows(call, rows.tolist()) for rows in torch.arange(count_rows(call) or count).chunk(count))


def joined(parts: list[Leaves]) -> Leaves:
    """The outputs of micro-batches, as one batch's."""
    with_rows = {path for path, leaf in parts[0].items() if torch.is_tensor(leaf) and leaf.dim()}
    return {
        path: torch.cat([part[path] for part in parts]) if path in with_rows else parts[0][path] for path in parts[0]
    }


def _described(output: Any) -> Leaves:
    fields = {"the tuple of the output's field names": output._fields} if hasattr(output, "_fields") else {}
    return snapshot(flatten(output, "output")) | fields


def _loss(output: Any, target: object = None) -> torch.Tensor:
    """The same for every structure of the same tensors, since the stages may lose the structure."""
    trained = [leaf for leaf in flatten(output, "").values() if torch.is_tensor(leaf) and leaf.requires_grad]
    return sum(((leaf.float() + 1).square().sum() for leaf in trained), torch.zeros((), requires_grad=True))


def _state(module: nn.Module) -> Leaves:
    """A stage names the second call of a module `name@1`."""
    parameters = module.named_parameters(remove_duplicate=False)
    state = {f"the gradient of `{name}`": torch.zeros_like(p) if p.grad is None else p.grad for name, p in parameters}
    state |= {f"the buffer `{name}`": buffer for name, buffer in module.named_buffers(remove_duplicate=False)}
    return snapshot({re.sub(r"@\d+", "", name): value for name, value in state.items()})


@torch.no_grad()
def _update(module: nn.Module) -> None:
    """SGD with bounded steps, since the loss has no scale."""
    for parameter in module.parameters():
        if parameter.grad is not None:
            parameter.sub_(_LEARNING_RATE * parameter.grad.to_dense().clamp(-1, 1))
            parameter.grad = None
