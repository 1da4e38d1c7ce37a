"""Writes a project from a family of fix and its contexts."""

import random
import re
from textwrap import indent

from safety.contexts import KINDS
from safety.families import FAMILIES

IMPORTS = "import contextlib\nimport copy\n\nimport torch\nfrom torch import nn\n"
SPARSE = "from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, KeyedJaggedTensor\n"
LOOKUP = "self.ebc = EmbeddingBagCollection([EmbeddingBagConfig(10, 8, 'table', feature_names=['a'])])"
INIT = """\
super().__init__()
self.n = {}
self.flag = flag
self.fc = nn.Linear(8, 8)
self.head = nn.Linear(8, 8)
self.register_buffer("offset", torch.rand(8))
if flag:
    self.extra = 3"""
DATA = """\
import torch


def inputs(rows, length):
    random = torch.Generator().manual_seed(rows + length)
    x = torch.randn(rows, length, 8, generator=random)
"""
SPARSE_DATA = """\
    from torchrec import KeyedJaggedTensor

    values = torch.randint(10, (rows * 2,), generator=random)
    return x, KeyedJaggedTensor(["a"], values, lengths=torch.full((rows,), 2))
"""
TOOLS = "OrderedDict = 1\n\n\ndef rounding():\n    return 2\n\n\ndef Fold():\n    return 3\n"


def generated(seed, with_lookups=True):
    """Each family in turn, with contexts of some kinds."""
    rng = random.Random(seed)
    names = [name for name, family in FAMILIES.items() if with_lookups or not family.is_sparse]
    name = names[seed % len(names)]
    contexts = [rng.choice(kind) for kind in KINDS if kind in rng.sample(KINDS, 2)] or [rng.choice(KINDS[0])]
    return Program(name, FAMILIES[name], contexts, rng)


class Program:
    """`rng` chooses the files in which the contexts stand, and some spellings."""

    def __init__(self, name, family, contexts, rng):
        self.name, self.family, self.contexts, self.rng = name, family, contexts, rng
        self.observers = {f"observe_{i}": each for i, each in enumerate(contexts) if each.observe}

    def files(self):
        imports = IMPORTS + SPARSE * self.family.is_sparse
        definitions = self._all("definitions")
        functions = [f"def build():\n{block('model = Model()', *self._all('build'), 'return model')}"]
        for name, context in self.observers.items():
            functions.append(f"def {name}_on(model, inputs):\n{block(context.observe)}")
            functions.append(f"def {name}(inputs):\n    return {name}_on(build(), inputs)")
        here = self.rng.randrange(3)
        own = [*definitions * (here > 0), *functions * (here > 1)]
        others = [*definitions * (here < 1), *functions * (here < 2)]
        return {
            "pyproject.toml": "[tool.fxlint]\n",
            "tools.py": file_of(TOOLS, *self._all("tools")),
            "recdata.py": DATA + (SPARSE_DATA if self.family.is_sparse else "    return (x,)\n"),
            "network.py": file_of(
                imports + "\nimport recdata", *self._all("top"), self.family.top, self._model(), *own
            ),
            "use.py": file_of(imports + "\nimport recdata\nfrom tools import *\nfrom network import *", *others),
        }

    def _model(self):
        family, body = self.family, self.family.body
        for around in self._all("around"):
            body = re.sub(r"( *)BODY", lambda match, inner=body: indent(inner, match[1]), around)
        parameters = self.rng.choice(["x", "x: torch.Tensor"]) + ", kjt: KeyedJaggedTensor" * family.is_sparse
        init = block(INIT.format(self.rng.choice(["n", "n", "int(n)", "2"])), LOOKUP * family.is_sparse, family.init)
        forward = "\n".join([*self._all("decorator"), f"def forward(self, {parameters}):", block(body, "return y")])
        members = [
            f"def __init__(self, n: int = 2, flag=False):\n{init}",
            forward,
            family.members,
            *self._all("members"),
        ]
        return "class Model(nn.Module):\n" + indent("\n\n".join(filter(None, members)), "    ")

    def _all(self, field):
        return [getattr(each, field) for each in self.contexts if getattr(each, field)]


def block(*parts):
    return indent("\n".join(filter(None, parts)), "    ")


def file_of(*parts):
    return "\n\n\n".join(part.strip("\n") for part in parts if part) + "\n"
