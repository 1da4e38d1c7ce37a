"""Writes a project that trains a sparse family under the pipeline, from parts that are drawn at random."""

import random
import re
from string import Template
from textwrap import indent

from safety import trainer_deeds as deeds
from safety import trainer_layouts as layouts
from safety import trainer_routes as routes
from safety.programs import INIT, LOOKUP, SPARSE, block, file_of

DATA = """\
from dataclasses import dataclass

import torch
from torchrec import KeyedJaggedTensor
from torchrec.streamable import Pipelineable


@dataclass
class Options:
    by: int = 2


def default_config():
    return dict(module="network", model="Model", by=2, sizes=[1, 2], group="clicks", options=Options())


@dataclass
class Batch(Pipelineable):
    dense: torch.Tensor
    ids: KeyedJaggedTensor
    groups: dict[str, KeyedJaggedTensor]

    def to(self, device, non_blocking=False):
        return self

    def record_stream(self, stream):
        pass


def random_ids(random):
    return KeyedJaggedTensor(["a"], torch.randint(10, (8,), generator=random), lengths=torch.full((4,), 2))


def batches(count, seed):
    random = torch.Generator().manual_seed(seed)
    for _ in range(count):
        groups = {"clicks": random_ids(random), "views": random_ids(random)}
        yield Batch(torch.randn(4, 3, 8, generator=random), random_ids(random), groups)


def held_out():
    return next(batches(1, seed=99))
"""
MODULES = ("contextlib", "copy", "functools", "importlib", "itertools", "pickle", "torch", "network", "recdata")
ORIGINS = {
    "nn": "torch",
    "DistributedModelParallel": "torchrec.distributed",
    "TrainPipelineSparseDist": "torchrec.distributed.train_pipeline",
    "Model": "network",
}
CONSTANT_STEP = "1"
STEP_NAMES = {deeds.STEP: "step", deeds.EPOCH: "epoch"}


def generated_trainer(seed):
    """Each route in turn."""
    return TrainerProgram(list(routes.ROUTES)[seed % len(routes.ROUTES)], random.Random(f"trainer {seed}"))


class TrainerProgram:
    """Its `train.main(seen, checkpoint)` puts all that it observes in the list `seen`."""

    def __init__(self, name, rng):
        self.name, self._rng, self._route = name, rng, routes.ROUTES[name]
        self.parts = []
        """What was drawn, for a report."""
        self._definitions, self._actions = [], []
        self._draw_settings()
        self._draw_deeds()
        self._maker = self._draw(layouts.MAKERS)
        self._files = {"pyproject.toml": "[tool.fxlint]\n", "recdata.py": DATA, "network.py": self._network()}
        self._files |= self._trainer_files()

    def files(self):
        return self._files

    def _draw(self, choices):
        name = self._rng.choice(list(choices))
        self.parts.append(name)
        return choices[name]

    def _happens(self, part, probability):
        happens = self._rng.random() < probability
        self.parts += [part] * happens
        return happens

    def _draw_settings(self):
        family, self._number = self._route.family, routes.NUMBERS["constant"]
        if "SHARED" in family.top:
            self._number = self._draw(routes.SHARED_NUMBERS)
        elif "self.n" in family.body:
            self._number = self._draw(routes.NUMBERS)
        self._source = self._draw(routes.SOURCES) if self._rng.random() < 0.3 else routes.FIELD

    def _draw_deeds(self):
        """At most one deed that a fix may upset, since a second would hide that fxlint missed the first."""
        rng, self.saving = self._rng, None
        harmless = (deeds.HARMLESS_VALIDATION, deeds.TOLERANT_WALKS, routes.UNRELATED_CHANGES + deeds.WEIGHTS_SAVED)
        self._deeds = [rng.choice(kind) for kind in harmless if rng.random() < 0.3]
        self.is_harmless = self._happens("harmless", 1 / 3)
        if self.is_harmless:
            return
        changes = [each for each in (self._route.changes, self._number.changes, self._source.changes) if each]
        kinds = {"validation": 3, "change": 6 * bool(changes), "walk": 3, "saving": 1}
        [kind] = rng.choices(list(kinds), list(kinds.values()))
        self.parts.append(kind)
        if kind == "saving":
            self.saving = rng.choice(deeds.WHOLE_SAVINGS)
            self._deeds = [each for each in self._deeds if each not in deeds.WEIGHTS_SAVED]
        else:
            pools = {"validation": [deeds.DIRECT_VALIDATION], "change": changes, "walk": [deeds.INTOLERANT_WALKS]}
            self._deeds.append(rng.choice(rng.choice(pools[kind])))

    def _network(self):
        family, number = self._route.family, self._number
        givers = (number, self._source, *self._deeds)
        init = block(INIT.format("n"), "self.epoch = 0", number.init, self._source.init, LOOKUP, family.init)
        body = block(
            f"x = batch.dense\nkjt = {self._source.read}",
            family.body.replace("self.n", number.read),
            "return y.square().mean(), y.detach()",
        )
        members = [
            f"def __init__(self, config, n: int = 2, flag=False):\n{init}",
            f"def forward(self, {self._rng.choice(['batch', 'batch: Batch'])}):\n{body}",
            family.members,
            *(each.members for each in givers),
        ]
        model = f"{self._maker.decorator}\nclass Model(nn.Module):\n" + block("\n\n".join(filter(None, members)))
        imports = f"import torch\nfrom torch import nn\n{SPARSE}\nfrom recdata import Batch"
        tops = (*(each.top for each in givers), self._maker.top, family.top.replace("SHARED", number.read))
        return file_of(imports, *tops, model)

    def _trainer_files(self):
        holder, root = self._draw(layouts.HOLDERS), "net"
        if self._happens("in a loss wrapper", 0.3):
            root = self._use(layouts.Piece("Loss(net)", layouts.LOSS))
        sharded = self._use(self._rng.choice(layouts.SHARDINGS)).format(root)
        self._net = "$net" if self._happens("net kept", 0.4) else "$model.module" + ".inner" * (root != "net")
        placed = self._placed_deeds()
        start, loop = self._training(placed)
        carried = sorted(set(_names(start + loop)) - {"model", "pipeline"})
        scope = {name: holder.owner + name for name in carried} | {"model": holder.model, "pipeline": holder.pipeline}
        slots = {
            "SETUP": self._setup(placed[deeds.BUILT], carried),
            "KEEP": "\n".join(f"self.{name} = {name}" for name in carried),
            "START": Template(start).substitute(scope),
            "LOOP": Template(loop).substitute(scope),
        }
        main, held = (
            _filled(each.format(sharded=sharded, carried=", ".join(carried)), **slots)
            for each in (holder.main, holder.definitions)
        )
        return self._split([*self._definitions, held, f"def main(seen, checkpoint):\n{block(main)}"])

    def _use(self, piece):
        self._definitions.append(piece.definitions)
        return piece.code

    def _setup(self, built, carried):
        build = self._use(layouts.Piece(self._maker.statements, self._maker.definitions))
        statements = [
            "config = recdata.default_config()",
            _filled(self.saving.statements, BUILD=build) if self.saving else build,
            "twin = copy.deepcopy(net)" * ("twin" in carried),
            built.replace("$", ""),
        ]
        return "\n".join(filter(None, statements))

    def _training(self, placed):
        """The statements before the loop, and the loop."""
        flag = ", pipeline_postproc=True" * self._happens("postprocs on", 0.6)
        optimizer = next((each.optimizer for each in reversed(self._deeds) if each.optimizer), layouts.OPTIMIZER)
        pipeline = self._use(self._rng.choice(layouts.pipelines(flag)))
        create = f"optimizer = {optimizer.replace('$net', self._net)}\n$pipeline = {pipeline}"
        renews = self._happens("a pipeline per epoch", 0.25)
        release = "$pipeline.detach()" * (renews and self._happens("detached each epoch", 0.6))
        loop = _filled(
            self._draw(layouts.LOOPS),
            RENEW=create * renews,
            AFTER_STEP=placed[deeds.STEP],
            AFTER_EPOCH=f"{placed[deeds.EPOCH]}\n{release}",
            AT_END=placed[deeds.END],
        )
        start = [placed[deeds.SHARDED], create * (not renews)]
        return "\n".join(self._rng.sample(start, 2)), loop

    def _placed_deeds(self):
        """The statements for each moment."""
        placed = dict.fromkeys(deeds.EARLY + deeds.LATE, "")
        for number, deed in enumerate(self._deeds):
            self._actions.append(deed.definitions)
            if deed.statements:
                moment = self._rng.choice(deed.moments)
                self.parts.append(moment)
                code = self._delivered(deed.statements, moment, number)
                if moment == deeds.STEP and self._rng.random() < 0.4:
                    code = f"if step == 1:\n{block(code)}"
                placed[moment] += code + "\n"
        return placed

    def _delivered(self, statements, moment, number):
        delivery = self._draw(layouts.DELIVERIES) if self._rng.random() < 0.7 else layouts.INLINE
        if moment != deeds.BUILT:
            statements = statements.replace("$net", self._net)
        names = _names(statements)
        blanks = {"number": number, "parameters": ", ".join(names), "arguments": ", ".join(f"${n}" for n in names)}
        self._actions.append(_filled(delivery.definitions.format(**blanks), DEED=statements.replace("$", "")))
        code = _filled(delivery.code.format(**blanks), DEED=statements)
        return code.replace("$step", STEP_NAMES.get(moment, CONSTANT_STEP))

    def _split(self, trainer):
        """The deeds' functions and classes stand in the trainer's file or in one of their own."""
        trainer, actions = ["CPU = torch.device('cpu')", *trainer], file_of(*self._actions)
        if not actions.strip() or self._rng.random() < 0.5:
            return {"train.py": _with_imports(file_of(trainer[0], actions.strip(), *trainer[1:]), ORIGINS)}
        defined = re.findall(r"^(?:def |class )?(\w+)(?:\(|:| =)", actions, re.MULTILINE)
        origins = ORIGINS | dict.fromkeys(defined, "actions")
        return {"actions.py": _with_imports(actions, ORIGINS), "train.py": _with_imports(file_of(*trainer), origins)}


def _names(statements):
    return list(dict.fromkeys(re.findall(r"\$(\w+)", statements)))


def _filled(template, **slots):
    def fill(match):
        return "".join(indent(line, match[1]) + "\n" for line in slots[match[2]].splitlines() if line)

    return re.sub(rf"^( *)({'|'.join(slots)})\n", fill, template + "\n", flags=re.MULTILINE).rstrip("\n")


def _with_imports(code, origins):
    """Only those in use: an import of `pickle` or of the model is itself a hint to fxlint."""
    words = set(re.findall(r"(?<![\w.'])\w+", code))
    lines = [f"import {name}" for name in MODULES if name in words]
    lines += [f"from {origin} import {name}" for name, origin in origins.items() if name in words]
    return file_of("\n".join(lines), code)
