"""Runs one rank of a model under DistributedModelParallel and a TorchRec train pipeline."""

import importlib
import inspect
import os
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from fxlint.verify.protocol import Check, Job, Outcome, Project
from fxlint.verify.worker.compare import Comparison, coarsest
from fxlint.verify.worker.devices import seed
from fxlint.verify.worker.errors import describe, failed_with, is_out_of_memory
from fxlint.verify.worker.loading import resolve
from fxlint.verify.worker.observe import Depth
from fxlint.verify.worker.reference import Reference, Replay
from fxlint.verify.worker.sharding import find_lookups, has_managed_collisions, join_ranks, local_weights, shard
from fxlint.verify.worker.subject import Subject
from fxlint.verify.worker.values import Call, Leaves, copy_to, flatten, kept_on_device, map_tensors, snapshot

_LEARNING_RATE = 0.01
"""That of the optimizer which TorchRec fuses into the tables by default."""
_CPU = torch.device("cpu")


@dataclass
class Training:
    steps: list[Leaves]
    weights: Leaves


def _pipeline_class(name: str, project: Project) -> Any:
    if ":" in name:
        return resolve(name, project)
    module = importlib.import_module("torchrec.distributed.train_pipeline.train_pipelines")
    known = [key for key, value in vars(module).items() if isinstance(value, type) and hasattr(value, "progress")]
    if name not in known:
        raise LookupError(f"TorchRec has no pipeline `{name}`. It has {', '.join(known)}")
    return getattr(module, name)


def check_pipeline(job: Job, outcome: Outcome) -> None:
    run = PipelineRun(Replay(Subject(job), Reference.load(job)), outcome)
    for name, check in (("pipeline", run.check_outputs), ("training", run.check_training)):
        try:
            outcome.checks.append(check())
        except _CannotRun as reason:
            outcome.checks.append(Check(name, "skipped", str(reason)))
        except Exception as error:
            is_tracing = any(frame.name == "_rewrite_model" for frame in traceback.extract_tb(error.__traceback__))
            context = "tracing stops" if is_tracing else "the sharded model fails"
            outcome.checks.append(failed_with(name, error, job.project, context, "trace" if is_tracing else "error"))
            return


class _CannotRun(Exception):
    """Something other than the model's code is in the way."""


class PipelineRun:
    def __init__(self, replay: Replay, outcome: Outcome) -> None:
        from fxlint.verify.worker import adapter

        self._adapter = adapter
        self._replay = replay
        self._outcome = outcome
        self._job, self._device = replay.subject.job, replay.subject.device
        self._pipeline_class = _pipeline_class(self._job.conditions.pipeline, self._job.project)
        model = replay.model()
        outcome.lookups = dict.fromkeys(find_lookups(model), False)
        self._unpacks = "" in outcome.lookups or not all(map(adapter.takes_one_batch, replay.calls))
        self._prefix = "model." if self._unpacks else ""
        tables = (each.dtype for lookup in find_lookups(model).values() for each in lookup.parameters())
        # An unsharded table pools in its own type, and a sharded one in float32.
        narrowest = min(tables, key=lambda dtype: dtype.itemsize, default=torch.float64)
        self._precision = coarsest([narrowest, replay.reference.precision])
        # Each rank's shard remaps the ids that fall to it, so there the whole model is no reference.
        self._is_remapped = self._job.conditions.world_size > 1 and has_managed_collisions(model)
        self._parameters = inspect.signature(self._pipeline_class).parameters
        join_ranks(self._job, self._device)

    def check_outputs(self) -> Check:
        """Sharded and pipelined against plain eager, with weights that stay as they are."""
        calls = self._calls(training=False)
        other = "unpipelined" if self._is_remapped else "eager"
        with torch.no_grad():
            want = list(self._unpipelined_outputs(calls) if self._is_remapped else self._eager_outputs(calls))
        got = self._run_pipelined(self._sharded(calls).eval(), calls)
        comparison = Comparison("pipeline", self._job.conditions, precision=self._precision)
        for step, (got_step, want_step) in enumerate(zip(got, want, strict=True)):
            del got_step["the loss"]
            comparison.add(got_step, want_step, f"pipelined against {other}, {self._describe_step(step)}")
        return comparison.check(
            f"{self._pipeline_class.__name__} gives the {other} outputs on {self._describe_ranks()}"
        )

    def _eager_outputs(self, calls: list[Call]) -> Iterator[Leaves]:
        model = self._replay.model().eval()
        for step, call in enumerate(calls):
            call = copy_to(call, self._device)
            seed(step)
            yield snapshot(flatten(model(*call.args, **call.kwargs), "output"))

    def _unpipelined_outputs(self, calls: list[Call]) -> Iterator[Leaves]:
        sharded = self._sharded(calls).eval()
        for call in calls:
            outputs = sharded(self._batch(call).to(self._device, non_blocking=False))[1]
            yield snapshot({path: leaf for path, leaf in outputs.items() if path != "the loss"})

    def check_training(self) -> Check:
        """Optimizer steps under the pipeline against the original, sharded but not pipelined."""
        if any(cls.__name__.startswith("Eval") for cls in self._pipeline_class.__mro__):
            raise _CannotRun(f"{self._pipeline_class.__name__} does not train")
        calls = self._calls(training=True)
        path = os.path.join(self._job.folder, f"training-{self._job.rank}.pt")
        # Where sharding alone breaks the original, only this version can say what is right.
        has_original = not self._job.is_original and os.path.exists(path)
        want = torch.load(path, weights_only=False) if has_original else self._train_unpipelined(calls)
        if self._job.is_original and self._survives_sharding(want, calls):
            torch.save(want, path)
        sharded = self._sharded(calls).train()
        got = Training(self._run_pipelined(sharded, calls), local_weights(sharded, self._prefix))
        comparison = Comparison("training", self._job.conditions, precision=self._precision)
        # A semi-synchronous pipeline looks up before the last step's update, on purpose.
        is_stale = "start_batch" in self._parameters and self._options()["start_batch"] < len(calls)
        for step in range(1 if is_stale else len(calls)):
            comparison.add(
                got.steps[step], want.steps[step], f"pipelined against unpipelined, {self._describe_step(step)}"
            )
        if not is_stale:
            comparison.add(got.weights, want.weights, f"after {self._describe_step(len(calls) - 1)}")
        other = "original" if has_original else "model"
        if is_stale:
            return comparison.check(f"the first of {len(calls)} steps matches, and later ones are stale by design")
        return comparison.check(f"losses and weights match the unpipelined {other} over {len(calls)} optimizer steps")

    def stepper(self, call: Call, steps: int) -> Callable[[], object]:
        """Takes one of `steps` training steps each time that it is called, with no work besides."""
        pipeline = self._pipeline(self._sharded([call], is_timed=True).train())
        batches = iter([self._batch(call) for _ in range(steps + 2)])
        return lambda: pipeline.progress(batches)

    def _survives_sharding(self, training: Training, calls: list[Call]) -> bool:
        model, call = self._replay.model().train(), copy_to(calls[0], self._device)
        seed(0)
        eager = snapshot(flatten(model(*call.args, **call.kwargs), "output"))
        comparison = Comparison("", self._job.conditions, precision=self._precision)
        comparison.add({path: training.steps[0].get(path) for path in eager}, eager, "")
        agrees = torch.tensor([not comparison.first_difference], dtype=torch.int32, device=self._device)
        torch.distributed.all_reduce(agrees, torch.distributed.ReduceOp.MIN)
        return bool(agrees)

    def _calls(self, training: bool) -> list[Call]:
        """One for each step. Ranks start at different ones, so that they exchange different ids."""
        calls = self._replay.working_calls(training)
        if not calls:
            raise _CannotRun(f"the model does not run in {'train' if training else 'eval'} mode")
        if training and self._replay.reference.depths[True] is Depth.NONE:
            raise _CannotRun("the model has no backward pass on these inputs")
        calls = self._adapter.same_signature(calls)
        # Tables that are remapped are sharded by rows, which wants equal batches.
        first = 0 if self._is_remapped else self._job.rank
        return [calls[(step + first) % len(calls)] for step in range(self._job.conditions.steps)]

    def _batch(self, call: Call) -> Any:
        call = copy_to(call, _CPU)
        if self._device.type == "cuda":  # A copy from other memory makes the host wait, which could hide a race.
            call = map_tensors(call, lambda tensor: tensor if tensor.is_sparse else tensor.pin_memory())
        return self._adapter.Arguments(call) if self._unpacks else call.args[0]

    def _sharded(self, calls: list[Call], is_timed: bool = False) -> Any:
        def build() -> torch.nn.Module:
            model = self._replay.model()
            return self._adapter.Unpacking(model, calls[0]) if self._unpacks else model

        try:
            sharded = shard(build, self._device)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            raise _CannotRun(f"TorchRec cannot shard the model on {self._device} ({describe(error)})") from error
        (self._adapter.return_any_loss if is_timed else self._adapter.return_loss_and_output)(sharded)
        return sharded

    def _options(self) -> dict[str, Any]:
        parameters, conditions = self._parameters, self._job.conditions
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        flags = [name for name in ("pipeline_postproc", "pipeline_preproc") if name in parameters]
        if takes_any and not flags:
            flags = ["pipeline_postproc"]
        options: dict[str, Any] = dict.fromkeys(flags, conditions.runs_postprocs)
        if "start_batch" in parameters:  # By default it would still be running in step when verification ends.
            options["start_batch"] = 0
        return options | conditions.pipeline_options

    def _pipeline(self, sharded: Any) -> Any:
        try:
            return self._pipeline_class(sharded, _dense_optimizer(sharded), self._device, **self._options())
        except Exception as error:
            name = self._pipeline_class.__name__
            raise _CannotRun(f"{name} cannot be set up on {self._device} ({describe(error)})") from error

    def _run_pipelined(self, sharded: Any, calls: list[Call]) -> list[Leaves]:
        pipeline = self._pipeline(sharded)
        # Some pipelines read ahead and drop what is queued at the end, so the data outlasts the steps.
        batches = iter([self._batch(call) for call in (*calls, calls[0], calls[0], calls[0])])
        modules = dict(sharded.module.named_modules())
        try:
            with torch.set_grad_enabled(sharded.training):
                # Waiting for each step's results could hide a race between streams.
                steps = [kept_on_device(pipeline.progress(batches)) for _ in calls]
            return list(map(snapshot, steps))
        finally:
            pipelined = {id(module) for module in getattr(pipeline, "_pipelined_modules", ())}
            for name in self._outcome.lookups:
                self._outcome.lookups[name] = id(modules.get((self._prefix + name).rstrip("."))) in pipelined

    def _train_unpipelined(self, calls: list[Call]) -> Training:
        sharded = self._sharded(calls).train()
        optimizer, steps = _dense_optimizer(sharded), []
        for call in calls:
            optimizer.zero_grad()
            loss, outputs = sharded(self._batch(call).to(self._device, non_blocking=False))
            loss.sum().backward()
            optimizer.step()
            steps.append(snapshot(outputs))
        return Training(steps, local_weights(sharded, self._prefix))

    def _describe_step(self, step: int) -> str:
        return f"step {step + 1}" + (f" on rank {self._job.rank}" if self._job.conditions.world_size > 1 else "")

    def _describe_ranks(self) -> str:
        size = self._job.conditions.world_size
        return f"{size} ranks" if size > 1 else "1 rank"


def _dense_optimizer(sharded: Any) -> torch.optim.Optimizer:
    from torchrec.optim.optimizers import in_backward_optimizer_filter

    dense = [parameter for _, parameter in in_backward_optimizer_filter(sharded.named_parameters())]
    return torch.optim.SGD(dense or [torch.zeros(1, requires_grad=True)], lr=_LEARNING_RATE)
