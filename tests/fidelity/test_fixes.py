"""A fixed model computes what it did, and its real trace now does too."""

import pytest

from fidelity.real import behaviour, build, findings, fixed, model, torch, trace_is_faithful
from fidelity.test_rules import REVERSE, body_of

RATE = "self.rate = 0.5"
DROP = "return F.dropout(x, self.rate, self.training)"
WITHOUT_INIT = """\
import torch.nn.functional as F
from torch.nn import Module


class Model(Module):
    def forward(self, x):
        return F.dropout(x, 0.5, self.training)
"""


@pytest.mark.parametrize(
    "source",
    [
        model("return self.layer(F.dropout(x, 0.4, self.training))"),
        model("return F.dropout(self.layer(x), training=self.training, inplace=True)"),
        model("return F.dropout(p=self.rate, input=x + 1, training=self.training)", RATE),
        model("return F.dropout((x + 1), self.rate, self.training, False)", RATE),
        model("return F.dropout(F.dropout(x, 0.2, self.training).sin(), 0.3, self.training)"),
        model("for _ in range(2):\n    x = F.dropout(self.layer(x), self.rate, self.training)\nreturn x", RATE),
        model("if self.rate > 0:\n    x = F.dropout(x, self.rate, self.training)\nreturn x", RATE),
        model("return F.alpha_dropout(x, RATE, self.training)", above="RATE = 0.3\n"),
        model("return F.dropout1d(x, 0.5, self.training)"),
        model("return torch.dropout(x, 0.5, self.training)"),
        model("return self.dropout * F.dropout(x, self.dropout, self.training)", "self.dropout = 0.5"),
        WITHOUT_INIT,
        model("return Reverse.apply(self.layer(x)) + Reverse.apply(x).sin()", above=REVERSE),
    ],
    ids=body_of,
)
def test_the_fix_keeps_the_model_and_mends_the_trace(tmp_path, source):
    after = fixed(source, tmp_path, unsafe_fixes=True)
    assert not trace_is_faithful(source) and trace_is_faithful(after)
    assert list(build(after).state_dict()) == list(build(source).state_dict())
    torch.testing.assert_close(behaviour(build(after)), behaviour(build(source)), rtol=0, atol=0)
    assert findings(after, tmp_path) == []


def test_a_new_layer_needs_unsafe_fixes(tmp_path):
    source = model(DROP, RATE)
    assert fixed(source, tmp_path) == source


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (model(DROP, RATE) + "    def anneal(self):\n        self.rate /= 2\n", "is changed after"),
        (model(DROP, RATE) + "def anneal(net):\n    net.rate = 0.1\n", "is changed after"),
        (model(DROP, RATE) + "class Sub(Model):\n    def __init__(self):\n        super().__init__()\n"
         "        self.rate = 0.1\n", "is changed after"),
        (model("return F.dropout(x, rate, self.training)", parameters=", rate=0.5"), "is not known in `__init__`"),
        (model("return F.dropout(x, self.rate / 2, self.training)", RATE), "may change from call to call"),
        (model(DROP, RATE + "\nself.eval()"), "sets its own mode"),
        (model("return F.dropout(x, 0.5, not self.training)"), "not the module's own"),
        (model("for child in self.children():\n    x = child(x)\n" + DROP, RATE), "children"),
        (
            model("if self.rate:\n    x = F.dropout(x, self.rate, self.training)\nreturn x", "self.rate = rate")
            .replace("__init__(self)", "__init__(self, rate=None)"),
            "may not be a rate",
        ),
        (model("return Reverse.apply(x, self.layer)", above=REVERSE), "such as a module"),
    ],
)  # fmt: skip
def test_an_unsound_fix_is_declined_with_its_reason(tmp_path, source, reason):
    (finding,) = findings(source, tmp_path)
    assert finding.fix is None and reason in finding.declined
