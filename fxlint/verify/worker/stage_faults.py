"""Explains why stages fail, by the cut and the value. torch's own errors name neither."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Node

from fxlint.verify.protocol import Check, Place, Project
from fxlint.verify.worker.splitting import Handed
from fxlint.verify.worker.values import flatten

_FRAME = re.compile(r'File "(.+)", line (\d+), in (\S+)\n *(.*)')
_REGIONS = {"wrap_with_set_grad_enabled": "`no_grad`", "wrap_with_autocast": "`autocast`"}


def region(handed: Handed, project: Project) -> Check | None:
    """The splitter fails on a region that export has made a graph of its own."""
    with contextlib.suppress(Exception):
        graph = torch.export.export(handed.module, handed.example.args, handed.example.kwargs).graph_module
        for node in (node for node in graph.graph.nodes if getattr(node.target, "__name__", "") in _REGIONS):
            body = next(getattr(graph, str(each.target)) for each in node.all_input_nodes if each.op == "get_attr")
            place = next(
                filter(
                    None, (_place(each, project) for each in (node, *body.graph.nodes) if each.op == "call_function")
                ),
                None,
            )
            detail = f"capture stops: the splitter cannot place code that runs under {_REGIONS[node.target.__name__]}"
            return Check("split", "failed", detail, "trace", place=place)
    return None


def suspects(pipe: Any, handed: Handed, output: Any, names: list[str], project: Project) -> Iterator[Check]:
    """What would account for a failure of the run, each with the kind of failure that it causes."""
    stages = _Stages(pipe, names, project)
    yield from stages.inputs(handed)
    yield from stages.crossings()
    yield from stages.outputs(output)
    yield from stages.weights(handed)


class _Stages:
    def __init__(self, pipe: Any, names: list[str], project: Project) -> None:
        self._nodes: list[Node] = list(pipe.info().graph.nodes)
        self._calls = [node for node in self._nodes if node.op == "call_module"]
        self._modules = [pipe.get_stage_module(index) for index in range(len(names))]
        self._names, self._project = names, project

    def inputs(self, handed: Handed) -> Iterator[Check]:
        given = [node for node in self._nodes if node.op == "placeholder"]
        for value in (*handed.example.args, *handed.example.kwargs.values()):
            if not torch.is_tensor(value) and sum(map(torch.is_tensor, flatten(value, "").values())) != 1:
                yield _suspect(f"an input is a `{type(value).__name__}`, and stage 0 takes only single tensors")
        for node in given:
            if later := [index for index in self._readers(node) if index]:
                yield _suspect(f"the input `{node.name}` is read by {self._names[later[0]]}, which is not sent it")
            elif not self._readers(node):
                yield _suspect(f"the input `{node.name}` is never used, so stage 0 does not take it")
        if (taken := list(self._calls[0].all_input_nodes)) != [node for node in given if node in taken]:
            order = ", ".join(f"`{node.name}`" for node in taken)
            yield _suspect(f"stage 0 takes its inputs in the order of first use, which is {order}", "")

    def crossings(self) -> Iterator[Check]:
        for index, (call, module) in enumerate(zip(self._calls, self._modules, strict=True)):
            if index == 0:
                continue
            received = (node for node in module.graph.nodes if node.op == "placeholder")
            for sent, node in zip(call.args, received, strict=False):
                problem = isinstance(sent, Node) and sent.op != "placeholder" and self._problem(sent, node, module)
                if problem:
                    place = _place(node, self._project)
                    value = f"the result of `{re.sub(r'_[0-9]+$', '', node.name)}`"
                    yield _suspect(f"{self._names[index]} receives {value}, which {problem}", place=place)

    def _problem(self, sent: Node, received: Node, module: Any) -> str:
        value = received.meta.get("val")
        if not isinstance(value, torch.Tensor):
            return "is no tensor"
        if not all(isinstance(size, int) for size in value.shape):
            return "has a size that depends on the data"
        if not value.is_contiguous():
            return "is not contiguous"
        if value.is_floating_point() and len(self._readers(sent)) > 1:
            return "another stage reads too, and a gradient comes back from only one"
        return "it changes in place" if value.is_floating_point() and _is_written(received, module) else ""

    def outputs(self, output: Any) -> Iterator[Check]:
        for number, node in enumerate(self._nodes[-1].all_input_nodes):
            source = node if node in self._calls else next(iter(node.all_input_nodes), None)
            if source in self._calls[:-1]:
                stage = self._names[self._calls.index(source)]
                yield _suspect(f"output {number} is made by {stage}, and only the last stage's are returned", "")
        parts = output if type(output) in (tuple, list) else [output]
        for part in parts:
            if not torch.is_tensor(part):
                yield _suspect(f"the last stage returns bare tensors in place of a `{type(part).__name__}`", "")
            elif not part.dim():
                yield _suspect("an output has no dimension to join micro-batches along. See the key `return-outputs`")

    def weights(self, handed: Handed) -> Iterator[Check]:
        holders: dict[torch.Tensor, dict[int, str]] = defaultdict(dict)
        for index, module in enumerate(self._modules):
            held = {re.sub(r"@\d+", "", name) for name, _ in module.named_parameters(remove_duplicate=False)}
            for name, parameter in handed.module.named_parameters(remove_duplicate=False):
                if name in held and parameter.requires_grad:
                    holders[parameter].setdefault(index, f"`{name}` in {self._names[index]}")
        for first, second, *_ in (list(each.values()) for each in holders.values() if len(each) > 1):
            yield _suspect(f"{first} and {second} are one weight, and each stage trains its own copy", "difference")

    def _readers(self, node: Node) -> list[int]:
        return [index for index, call in enumerate(self._calls) if call in node.users]


def _is_written(node: Node, module: Any) -> bool:
    """A stage keeps the model's tree of modules, each with a graph."""
    for user in node.users:
        if user.op == "call_module" and node in user.args:
            child = module.get_submodule(user.target)
            if _is_written(
                [each for each in child.graph.nodes if each.op == "placeholder"][user.args.index(node)], child
            ):
                return True
        elif getattr(getattr(user.target, "_schema", None), "is_mutable", False) and user.args[0] is node:
            return True
    return False


def _suspect(detail: str, fault: Any = "error", place: Place | None = None) -> Check:
    return Check("schedule", "failed", detail, fault, place=place)


def _place(node: Node, project: Project) -> Place | None:
    for file, row, function, code in reversed(_FRAME.findall(node.meta.get("stack_trace") or "")):
        if project.owns(path := os.path.realpath(file)):
            return Place(path, int(row), function, code.strip())
    return None
