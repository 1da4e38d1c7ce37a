"""Lays the definitions of one model out in files, with their imports, each file in a style of its own."""

import re
from collections import Counter
from dataclasses import dataclass
from textwrap import dedent

LAYERS = ("features", "blocks", "model")
"""The files of a package. A definition uses only those of its own file and of the files before it."""
TOP_LAYER = len(LAYERS) - 1
SHARED_NAMES = ("KEYS", "ROWS", "WIDTH", "Batch", "bag_tables", "random_batch", "sequence_tables")


def _torchrec_spellings(name, module, alias):
    return [
        (name, f"from torchrec import {name}"),
        (name, f"from torchrec.{module} import {name}"),
        (alias, f"from torchrec import {name} as {alias}"),
        (f"torchrec.{name}", "import torchrec"),
    ]


SPELLINGS = {
    "nn": [("nn", "from torch import nn"), ("nn", "import torch.nn as nn"), ("torch.nn", "import torch")],
    "wrap": [
        ("torch.fx.wrap", "import torch.fx"),
        ("fx.wrap", "from torch import fx"),
        ("wrap", "from torch.fx import wrap"),
        ("fx_leaf", "from torch.fx import wrap as fx_leaf"),
    ],
    "is_fx_tracing": [
        ("is_fx_tracing", "from torch.fx._symbolic_trace import is_fx_tracing"),
        ("torch.fx._symbolic_trace.is_fx_tracing", "import torch.fx"),
    ],
    "torchrec_is_tracing": [
        ("is_rec_tracing", "from torchrec.fx.tracer import is_fx_tracing as is_rec_tracing"),
        ("torchrec.fx.tracer.is_fx_tracing", "import torchrec.fx.tracer"),
    ],
    "KeyedJaggedTensor": _torchrec_spellings("KeyedJaggedTensor", "sparse.jagged_tensor", "KJT"),
    "EmbeddingBagCollection": _torchrec_spellings("EmbeddingBagCollection", "modules.embedding_modules", "EBC"),
    "EmbeddingCollection": _torchrec_spellings("EmbeddingCollection", "modules.embedding_modules", "EC"),
}


@dataclass
class Definition:
    name: str
    layer: int
    text: str
    is_wrapped: bool = False
    loses_wrap: bool = False
    """Imported by name and not wrapped again, so that the importing file calls the bare function."""


def _word(name):
    return re.compile(rf"(?<![\w.]){name}\b")


def _without_annotations(text):
    """Constructors keep theirs: they are how a module that is passed in can be known."""
    signature = re.compile(r"^ *def (?!__init__).*$", re.MULTILINE)
    return signature.sub(lambda line: re.sub(r"(: | -> )[\w.]+", "", line[0]).replace(" = ", "="), text)


class Project:
    def __init__(self, random, name, is_package):
        self.random = random
        self.name = name
        self.is_package = is_package
        self.constructs = []
        self.classes = []
        self._definitions = []
        self._uses = Counter()

    def fresh(self, stem):
        self._uses[stem] += 1
        return stem if self._uses[stem] == 1 else f"{stem}{self._uses[stem]}"

    def layer_up_to(self, layer):
        return self.random.randint(0, layer) if self.is_package else TOP_LAYER

    def define(self, stem, template, layer, wrapped=False, loses_wrap=False):
        """Add a function or class whose template calls it NAME, and return its name."""
        name = self.fresh(stem)
        text = dedent(template).strip().replace("NAME", name)
        if wrapped:
            forms = [f"@wrap\n{text}", f'{text}\n\n\nwrap("{name}")', f"{text}\n\n\nwrap({name})"]
            text = self.random.choice([*forms, forms[0], f'wrap("{name}")\n\n\n{text}'])
        self._definitions.append(Definition(name, layer, text, wrapped, loses_wrap))
        return name

    def files(self, factories):
        """The text of each file by relative path. `factories` ends the model's own file."""
        # A base class is made after its subclass, and must be written before it.
        classes = [Definition(each.name, each.layer, each.render()) for each in reversed(self.classes)]
        definitions = [*self._definitions, *classes, Definition("build", TOP_LAYER, factories)]
        if not self.is_package:
            return {f"{self.name}.py": self._render(TOP_LAYER, definitions, [])}
        re_exports = []
        files = {
            f"{self.name}/{LAYERS[layer]}.py": self._render(layer, definitions, re_exports)
            for layer in sorted({definition.layer for definition in definitions})
        }
        return {f"{self.name}/__init__.py": "".join(f"{line}\n" for line in re_exports), **files}

    def _render(self, layer, definitions, re_exports):
        text = "\n\n\n".join(definition.text for definition in definitions if definition.layer == layer)
        if self.random.random() < 0.35:
            text = _without_annotations(text)
        own_imports = []
        for definition in definitions:
            if definition.layer < layer and _word(definition.name).search(text):
                may_re_export = layer == TOP_LAYER
                line, text = self._import(definition, text, re_exports if may_re_export else None)
                own_imports.append(line)
        imports = {"import torch"}
        for name, spellings in SPELLINGS.items():
            spelling, line = self.random.choice(spellings)
            text, count = _word(name).subn(spelling, text)
            if count:
                imports.add(line)
        if shared := [name for name in SHARED_NAMES if _word(name).search(text)]:
            own_imports.insert(0, f"from batches import {', '.join(shared)}")
        header = [*sorted(imports, key=lambda line: (line.startswith("from"), line)), "", *dict.fromkeys(own_imports)]
        text = "\n".join(header).strip() + f"\n\n\n{text}\n"
        if self.random.random() < 0.1:
            text = re.sub(r"(?m)^ +", lambda spaces: " " * (len(spaces[0]) // 2), text)
        return text

    def _import(self, definition, text, re_exports):
        """The import line for a definition of another file, and the text adapted to it."""
        name, module = definition.name, LAYERS[definition.layer]
        style = self.random.choice(["relative", "relative", "absolute", "qualified", "re-export"])
        if style == "qualified" and not definition.loses_wrap:
            return f"from {self.name} import {module}", _word(name).sub(f"{module}.{name}", text)
        if definition.is_wrapped and not definition.loses_wrap:
            text = self.random.choice([f"wrap({name})", f'wrap("{name}")']) + f"\n\n\n{text}"
        if style == "re-export" and re_exports is not None:
            re_exports.append(f"from .{module} import {name}")
            return f"from {self.name} import {name}", text
        return f"from {self.name if style == 'absolute' else ''}.{module} import {name}", text
