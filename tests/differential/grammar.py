"""Generates a runnable TorchRec model from a seed.

    model  = root(path+)
    path   = (source, sparse step*, lookup | group of lookups), dense step*

Any stretch of a path may be moved into a method, a child or a configuration branch.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

from differential.constructs import choose
from differential.dense_steps import DENSE_STEPS
from differential.lookups import GROUPS, LOOKUPS
from differential.project import TOP_LAYER, Project
from differential.scope import ModuleClass, Scope
from differential.sources import FIELDS, SOURCES
from differential.sparse_steps import SPARSE_STEPS
from differential.structure import CHILDREN, METHODS, ROOTS, configuration_branch

STAGES = (SOURCES, SPARSE_STEPS, LOOKUPS, GROUPS, DENSE_STEPS)
CLEAN_SHARE = 0.4
MAX_NESTING = 3


@dataclass
class Model:
    seed: int
    name: str
    files: dict[str, str]
    constructs: list[str]
    """In the order written. A defect's name starts with `!`."""
    root: str
    inner: str
    """The class that holds the lookups: the root, or the model in a training wrapper."""

    @property
    def module(self):
        return self.name if len(self.files) == 1 else f"{self.name}.model"

    @property
    def is_meant_clean(self):
        return not any(name.startswith("!") for name in self.constructs)

    def paths(self, folder):
        """The model's files as they are now, with any that a fix has added to its package."""
        return [folder / f"{self.name}.py"] if len(self.files) == 1 else sorted((folder / self.name).rglob("*.py"))


def write_models(models, folder):
    files = {"batches.py": Path(__file__).with_name("batches.py").read_text()}
    for model in models:
        files.update(model.files)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def generate(seed):
    random = Random(seed)
    defect_count = 0 if random.random() < CLEAN_SHARE else random.choice([1, 1, 1, 1, 2, 2, 3])
    paths = _plan(random, [choose(random, STAGES, is_defect=True) for _ in range(defect_count)])
    project = Project(random, f"model_{seed:05}", is_package=random.random() < 0.45)
    root = Scope(ModuleClass(project, "Recommender", TOP_LAYER))
    # With a second defect, the arm that is not taken could unmask a worse verdict than the real one.
    writer = _Writer(random, may_branch_around_defects=defect_count == 1)
    inner = choose(random, [ROOTS], is_defect=False)(root, partial(writer.logits, paths))
    factories = (
        f"def build() -> nn.Module:\n    return {root.owner.construction()}\n\n\n"
        "def inputs(batch_size: int):\n    return (random_batch(batch_size),)"
    )
    return Model(seed, project.name, project.files(factories), project.constructs, root.owner.name, inner.name)


def _plan(random, defects):
    """Lists of constructs, one for each path, with one to three lookups in all."""

    def harmless(stage, *counts):
        return [choose(random, [stage], is_defect=False) for _ in range(random.choice(counts))]

    has_group = any(defect.stage == "group" for defect in defects) or random.random() < 0.15
    paths = [
        {
            "source": harmless(SOURCES, 1),
            "sparse": harmless(SPARSE_STEPS, 0, 1, 1, 2, 3),
            "lookup": harmless(LOOKUPS, 1),
            "dense": harmless(DENSE_STEPS, 0, 0, 1, 2),
        }
        for _ in range(1 if has_group else random.choice([1, 1, 1, 2, 2, 3]))
    ]
    if has_group:
        paths.insert(random.randint(0, 1), {"group": harmless(GROUPS, 1), "dense": harmless(DENSE_STEPS, 0, 1)})
    for defect in defects:
        steps = random.choice([path[defect.stage] for path in paths if defect.stage in path])
        if defect.stage in ("sparse", "dense"):
            steps.insert(random.randint(0, len(steps)), defect)
        else:
            steps[0] = defect
    return [[construct for steps in path.values() for construct in steps] for path in paths]


class _Writer:
    def __init__(self, random, may_branch_around_defects):
        self._random = random
        self._may_branch_around_defects = may_branch_around_defects
        self._unread_fields = random.sample(FIELDS, len(FIELDS))

    def logits(self, paths, scope):
        outputs = [scope.named("embedded", self._sequence(path, 0, scope, None)) for path in paths]
        return f"{scope.child('head', 'nn.Linear(WIDTH, 1)')}({' + '.join(outputs)})"

    def _sequence(self, steps, depth, scope, value):
        while steps:
            length = 1
            if depth < MAX_NESTING and scope.chance(0.25):
                length = self._random.randint(1, len(steps))
                value = self._nest(steps[:length], depth, scope, value)
            else:
                value = self._step(steps[0], scope, value)
            steps = steps[length:]
            value = scope.maybe_named("result", value) if steps else value
        return value

    def _step(self, step, scope, value):
        if step.stage == "source":
            return step(scope, self._unread_fields.pop())
        return step(scope) if step.stage == "group" else step(scope, value)

    def _nest(self, steps, depth, scope, value):
        fill = partial(self._sequence, steps, depth + 1)
        stages = {step.stage for step in steps}
        may_branch = self._may_branch_around_defects or not any(step.is_defect for step in steps)
        if stages in ({"sparse"}, {"dense"}) and may_branch and scope.chance(0.35):
            return configuration_branch(scope, value, fill)
        places = [METHODS, CHILDREN] if stages & {"lookup", "group"} else [METHODS]
        return choose(self._random, places, is_defect=False)(scope, value, fill)
