"""A model that needs only torch, with right and wrong rewrites of it."""

from verify.support import edited

TOWER = """\
import random

import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = nn.Linear(8, 8)
        self.act = nn.Tanh()

    def forward(self, x):
        for layer in self.children():
            x = layer(x)
        return x


class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(6, 8)
        self.norm = nn.BatchNorm1d(8)
        self.block = Block()
        self.drop = nn.Dropout(0.25)
        self.gain = nn.Parameter(torch.zeros(8))
        self.head = nn.Linear(8, 3)
        self.register_buffer("shift", torch.arange(3.0))

    def forward(self, x, weights):
        hidden = self.norm(self.first(x))
        hidden = hidden + self.gain * self.block(hidden)
        hidden = self.drop(hidden).view(x.size(0), -1)
        logits = self.head(hidden) * weights.unsqueeze(1) + self.shift
        return {"logits": logits, "root": torch.sqrt(x.detach())}


def build():
    return Tower()


def inputs(batch_size):
    return torch.randn(batch_size, 6), torch.rand(batch_size)
"""

SMALL = """\
import torch
from torch import nn


class Small(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 1)

    def forward(self, x):
        return self.layer(x).squeeze(1)


def build():
    return Small()


def inputs(batch_size):
    return (torch.randn(batch_size, 4),)
"""

_RETURN = "        return {"
_UNSEEDED = edited(SMALL, "import torch\n", "import os\nimport torch\n", "size, 4)", "size, 4) + os.urandom(1)[0] / 99")
_UNTRACEABLE = edited(TOWER, "x.size(0)", "len(x)")
_TWICE_UNTRACEABLE = edited(_UNTRACEABLE, _RETURN, "        assert x.dim() == 2\n" + _RETURN)


def _tower(*replacements):
    return TOWER, edited(TOWER, *replacements)


def _before_return(statement):
    return _tower(_RETURN, f"        {statement}\n{_RETURN}")


# Each is named with the check that has to catch it.
WRONG = {
    "detach": ("gradients", _tower("self.block(hidden)", "self.block(hidden.detach())")),
    "detached_input": ("gradients", _tower("self.first(x)", "self.first(x.detach())")),
    "frozen_parameter": ("gradients", _tower("torch.zeros(8))", "torch.zeros(8), requires_grad=False)")),
    "renamed_parameter": ("checkpoint", _tower("self.gain", "self.scale")),
    "new_parameter": ("checkpoint", _tower("nn.Tanh()", "nn.PReLU()")),
    "buffer_not_saved": ("checkpoint", _tower("torch.arange(3.0))", "torch.arange(3.0), persistent=False)")),
    "buffer_dtype": ("checkpoint", _tower("torch.arange(3.0)", "torch.arange(3)")),
    "parameter_order": (
        "checkpoint",
        _tower(
            "        self.first = nn.Linear(6, 8)\n",
            "",
            "        self.register_buffer",
            "        self.first = nn.Linear(6, 8)\n        self.register_buffer",
        ),
    ),
    "frozen_batch_size": ("outputs", _tower("x.size(0)", "4")),
    "only_in_train_mode": ("outputs", _tower("Dropout(0.25)", "Dropout(0.3)")),
    "only_in_eval_mode": ("outputs", _tower("self.drop(hidden)", "F.dropout(hidden, 0.25)")),
    "only_at_batch_size_one": ("outputs", (SMALL, edited(SMALL, "squeeze(1)", "squeeze()"))),
    "only_in_large_batches": ("outputs", (SMALL, edited(SMALL, "squeeze(1)", "squeeze(1)[:8]"))),
    "child_that_a_loop_picks_up": ("outputs", _tower("nn.Tanh()\n", "nn.Tanh()\n        self.post = nn.ReLU()\n")),
    "behind_a_zero_weight": ("outputs", _tower("nn.Tanh()", "nn.Softsign()")),
    "epsilon": ("outputs", _tower("BatchNorm1d(8)", "BatchNorm1d(8, eps=1e-3)")),
    "output_dtype": ("outputs", _tower('"logits": logits', '"logits": logits.double()')),
    "output_renamed": ("outputs", _tower('"root"', '"roots"')),
    "output_added": ("outputs", _tower('"root":', '"hidden": hidden, "root":')),
    "nan_filled": ("outputs", _tower("torch.sqrt(x.detach())", "torch.sqrt(x.detach()).nan_to_num()")),
    "rows_reversed": ("outputs", _tower("weights.unsqueeze(1)", "weights.flip(0).unsqueeze(1)")),
    "extra_random_draw": (
        "outputs",
        _tower("        hidden = self.drop", "        torch.rand(9)\n        hidden = self.drop"),
    ),
    "raises": ("outputs", _tower("self.shift\n", "self.offset\n")),
    "inputs_changed_to_match": ("outputs", (SMALL, edited(SMALL, "(x)", "(x / 2)", "size, 4)", "size, 4) * 2"))),
    "running_statistics": ("buffers", _tower("BatchNorm1d(8)", "BatchNorm1d(8, momentum=0.2)")),
    "input_changed_in_place": ("inputs", _before_return("weights.data.clamp_(max=0.5)")),
    "does_not_import": ("eager", _tower("import random", "import random.missing")),
    "stops_tracing": ("trace", _tower("x.size(0)", "len(x)")),
    "still_stops_in_a_new_way": ("trace", (_UNTRACEABLE, edited(_UNTRACEABLE, "len(x)", "int(x.shape[0])"))),
    "mode_frozen_in_graph": ("trace", _tower("self.drop(hidden)", "F.dropout(hidden, 0.25, self.training)")),
    "size_frozen_in_graph": (
        "trace",
        (_UNTRACEABLE, edited(_UNTRACEABLE, "len(x)", "len(x) if isinstance(x, torch.Tensor) else 4")),
    ),
    "left_on_the_cpu": ("fake-cuda", _before_return("logits = logits[:, :3] + torch.zeros(3)")),
}

RIGHT = {
    "unchanged": (TOWER, TOWER),
    "children_pinned": _tower("self.children()", "(self.hidden, self.act)"),
    "sum_reordered": _tower(
        "self.head(hidden) * weights.unsqueeze(1) + self.shift",
        "self.shift + F.linear(hidden * weights[:, None], self.head.weight) + self.head.bias * weights[:, None]",
    ),
    "child_without_state": _tower(
        "self.first(x)", "self.first(self.post(x))", "self.block =", "self.post = nn.Identity()\n        self.block ="
    ),
    "constant_on_the_right_device": _before_return("logits = logits + logits.new_zeros(3)"),
    "now_traces": (_UNTRACEABLE, TOWER),
    "one_obstacle_fewer": (_TWICE_UNTRACEABLE, edited(_TWICE_UNTRACEABLE, "len(x)", "x.size(0)")),
    "unseeded_inputs": (_UNSEEDED, _UNSEEDED),
    "factories_added": (SMALL[: SMALL.index("def build")], SMALL),
}
