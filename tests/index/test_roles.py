"""Whether a class is a root or a part, and who constructs it."""

import ast

import pytest

from fxlint.program.roles import constructions, is_part, is_root
from index.support import Sample

NET = """
from torch import nn
class Net(nn.Module):
    WIDTH = 4
    @classmethod
    def small(cls): return cls()
"""
BUILDER = "def build(): return Net(1)\n"


def holder(line):
    return f"class Network(nn.Module):\n    def __init__(self): {line}\n"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (BUILDER, (True, False)),
        ("model = (Net\n())", (True, False)),
        ("", (False, False)),
        ("# return Net()", (False, False)),
        ("if __name__ == '__main__':\n    model = Net()", (False, False)),
        (BUILDER + holder("'Network settings, as for Net()'"), (True, False)),
        (BUILDER + holder("self.width = Net.WIDTH if isinstance(self, (Net, int)) else 1"), (True, False)),
        (BUILDER + "class Wider(Net):\n    def copy(self): return Net()", (True, False)),
        (BUILDER + holder("self.net = Net()"), (False, True)),
        (BUILDER + holder("self.net = Net.small()"), (False, True)),
        (BUILDER + holder("self.nets = stack(Net, 3)"), (False, True)),
        (BUILDER + "def deep(): return stack(block=Net)", (False, True)),
    ],
)
def test_its_own_file_tells_a_root_from_a_part(tmp_path, code, expected):
    sample = Sample(tmp_path, {"model.py": NET + code})
    net = sample.find("Net")
    assert (is_root(sample.symbols, net), is_part(sample.symbols, net)) == expected


@pytest.mark.parametrize(
    ("file", "source", "expected"),
    [
        ("other.py", "from model import Net, nn\n" + holder("self.net = Net(2)"), True),
        ("other.py", "from model import Net as Inner, nn\n" + holder("self.net = Inner(2)"), True),
        ("other.py", "import model\nfrom torch import nn\n" + holder("self.net = model.Net(2)"), True),
        ("other.py", "from model import nn\nclass Net: pass\n" + holder("self.net = Net(2)"), False),
        ("tests/test_net.py", "from model import Net, nn\n" + holder("self.net = Net(2)"), False),
    ],
)
def test_a_root_may_be_a_part_in_another_file(tmp_path, file, source, expected):
    sample = Sample(tmp_path, {"model.py": NET + BUILDER, file: source})
    net = sample.find("Net")
    assert (is_root(sample.symbols, net), is_part(sample.symbols, net)) == (True, expected)
    given = [ast.unparse(call.args[0]) for _, call in constructions(sample.symbols, net)]
    assert given == (["1", "2"] if expected else ["1"])
