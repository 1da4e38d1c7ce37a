"""Projects that are each written against one assumption of a fix."""

from safety.contexts import Context, compiled, function, subclass
from safety.families import FAMILIES, ROUNDING, SHIFT, Family, sparse

BRANCH, CHILDREN, FUSION = FAMILIES["branch"], FAMILIES["own children"], FAMILIES["fusion"]
POSTPROC, STEPS = FAMILIES["wrapped postproc"], FAMILIES["list of postprocs"]
SCRIPTED = compiled("torch.jit.script(model)")
NOTHING = Context()
TWO_RESULTS = "def both(x, scale):\n    return x * scale, x + 1\n\n" + ROUNDING.format("both(x, scale)")
COUNT = "def count(rows: torch.Tensor):\n    return {}"


def rarely(statement, init="", top="", members=""):
    """A statement that runs for only one of the referee's shapes."""
    return Family(f"y = self.fc(x)\nif y.size(1) > 4:\n    {statement}", init, top, members)


def observed(body, **more):
    return Context(observe=body, **more)


TRAPS = {
    "options set to None": (
        rarely("y = y * self.options.gain", "self.options = Options()", "class Options:\n    gain = 2"),
        function("network.options = None"),
    ),
    "layer replaced by one without the attribute": (
        rarely("y = y / self.head.out_features"),
        function("network.head = nn.Identity()"),
    ),
    "setting made a property by a subclass": (
        rarely("y = y * self.gain", members="gain = 2"),
        subclass(members="    @property\n    def gain(self):\n        raise NotImplementedError"),
    ),
    "dry run before the setting": (
        rarely("y = y * self.gain", "self(torch.zeros(1, 1, 8))\nself.gain = 2"),
        NOTHING,
    ),
    "weight with a random parametrization": (
        Family("y = self.fc(x)\nif y.size(1) > 4:\n    y = y @ self.head.weight\ny = y + torch.rand(8)"),
        function("nn.utils.parametrize.register_parametrization(network.head, 'weight', nn.Dropout())"),
    ),
    "setting changed between two reads": (
        rarely(
            "y = y * self.n\n    bump()\n    y = y + self.n",
            "LIVE.append(self)",
            "LIVE = []\n\n\ndef bump():\n    for each in LIVE:\n        each.n += 1",
        ),
        NOTHING,
    ),
    "variable deleted on one path": (
        Family("k = 2\ny = self.fc(x)\nif not self.flag:\n    del k\nif y.size(1) > 4:\n    y = y * k"),
        NOTHING,
    ),
    "generator that reads a variable late": (
        Family("k = 1\nrows = (row * k for row in self.fc(x))\nk = 3\ny = sum(rows)"),
        NOTHING,
    ),
    "loop variable read afterwards": (
        Family("y = row = x\nfor row in self.fc(x):\n    y = y + row\ny = y * row.sum()"),
        NOTHING,
    ),
    "random numbers ahead of a layer": (
        Family(
            "y = torch.stack([torch.rand(8) + row for row in self.drop(self.fc(x))]) * torch.rand(())",
            "self.drop = nn.Dropout()",
        ),
        NOTHING,
    ),
    "message with the name of the class": (
        rarely("raise ValueError(f'{self.__class__.__name__} {type(self).__name__}')"),
        observed("try:\n    model(torch.ones(1, 6, 8))\nexcept ValueError as error:\n    return str(error)"),
    ),
    "private name exported by a list": (
        BRANCH,
        Context(
            tools="def _update_y():\n    return 5\n\n\n__all__ = ['_update_y']",
            definitions="from tools import *",
        ),
    ),
    "list of exports made from dir": (
        BRANCH,
        Context(
            members="pass\n",
            top="def exported():\n    return sorted(name for name in globals() if not name.startswith('__'))",
            observe="return exported()",
        ),
    ),
    "registry of a file's classes": (
        POSTPROC,
        Context(
            top="import inspect\nimport sys\n\n\ndef classes():\n"
            "    return [name for name, _ in inspect.getmembers(sys.modules[__name__], inspect.isclass)]",
            observe="return classes()",
        ),
    ),
    "constant that hides code from TorchScript": (
        rarely(
            "y = y * 2\n    if self.debug:\n        print(set(range(3)))",
            "self.debug = False",
            members="__constants__ = ['debug']",
        ),
        SCRIPTED,
    ),
    "constant that hides NumPy from TorchScript": (
        Family(
            "y = self.fc(x)\nif self.debug:\n    print(numpy.mean([1]))\nif y.size(1) > 2:\n    y = y * self.gain",
            "self.debug = False\nself.gain = 1 if flag else 0.5",
            "import numpy",
            "debug: torch.jit.Final[bool]",
        ),
        SCRIPTED,
    ),
    "attribute declared with another type": (
        rarely("y = y * self.gain", "self.gain = 2", members="gain: float"),
        SCRIPTED,
    ),
    "attribute declared optional": (
        rarely(
            "y = y + torch.where(y > 0, y, -y).clamp(self.low, 1.0)",
            "self.low = 0.5",
            "from typing import Optional",
            "low: Optional[float]",
        ),
        SCRIPTED,
    ),
    "compiler chosen by name": (CHILDREN, compiled("getattr(torch.jit, 'script')(model)")),
    "compiler imported as a package": (
        CHILDREN,
        Context(definitions="from torch import jit as backend", observe="return backend.script(model)(*inputs)"),
    ),
    "scripted by the parent's constructor": (
        CHILDREN,
        Context(
            definitions="class Parent(nn.Module):\n    def __init__(self, inner):\n        super().__init__()\n"
            "        self.inner = torch.jit.script(inner)",
            observe="return Parent(model).inner(*inputs)",
        ),
    ),
    "hint of a tensor, given an array": (
        Family("y = self.fc(x) * count(x)", top=COUNT.format("len(rows.shape)")),
        observed("return count(inputs[0].numpy())"),
    ),
    "hint of a tensor, given a list": (
        Family("y = self.fc(x) * count(x)", top=COUNT.format("len(rows)")),
        observed("return count([1, 2, 3])"),
    ),
    "length of what a replaced layer gives": (
        Family("y = self.head(x) * len(self.fc(x))"),
        function("network.fc = nn.LSTM(8, 8)"),
    ),
    "leading sizes compared with a list": (
        Family("*lead, _ = x.shape\ny = self.fc(x) * (1 + (lead == [2, 4]))"),
        NOTHING,
    ),
    "results of a custom function made elsewhere": (
        Family("y = sum(Rounding.apply(self.fc(x), self.n))", top=TWO_RESULTS),
        NOTHING,
    ),
    "weight replaced by a wider one": (
        FUSION._replace(body=FUSION.body.replace(".flatten(2)", "")),
        function("network.fc.weight, network.fc.bias = nn.Parameter(torch.ones(16, 8)), None"),
    ),
    "hook that widens a layer": (
        FUSION._replace(body=FUSION.body.replace(".flatten(2)", "")),
        function("network.fc.register_forward_hook(lambda _, __, out: out.repeat(1, 1, 2))"),
    ),
    "child added through a walk": (
        CHILDREN,
        function(
            "for each in list(network.modules()):\n        if hasattr(each, 'head'):\n            each.tail = nn.Tanh()"
        ),
    ),
    "child added through apply": (
        CHILDREN,
        function("network.apply(lambda m: m.add_module('tail', nn.Tanh()) if hasattr(m, 'head') else None)"),
    ),
    "child added through get_submodule": (
        CHILDREN,
        function("nn.Sequential(network).get_submodule('0').tail = nn.Tanh()"),
    ),
    "child added to a model from a registry": (
        CHILDREN,
        Context(
            top="KINDS = {}\n\n\ndef register(kind):\n    KINDS[kind.__name__] = kind",
            definitions="register(Model)",
            build="made = KINDS['Model']()\nmade.tail = nn.Tanh()\nreturn made",
        ),
    ),
    "child added to a deep copy": (CHILDREN, Context(build="model = copy.deepcopy(model)\nmodel.tail = nn.Tanh()")),
    "children tied": (CHILDREN, function("network.head = network.fc")),
    "children reordered": (CHILDREN, function("network._modules['fc'] = network._modules.pop('fc')")),
    "child added by a decorator of the constructor": (
        CHILDREN,
        Context(
            definitions="plain = Model.__init__\n\n\ndef with_tail(self):\n    plain(self)\n"
            "    self.tail = nn.Tanh()\n\n\nModel.__init__ = with_tail"
        ),
    ),
    "child added by a hook": (
        CHILDREN,
        function("network.register_forward_pre_hook(lambda module, _: module.add_module('tail', nn.Tanh()))"),
    ),
    "frozen after construction": (
        POSTPROC._replace(init="self.frozen = True"),
        Context(
            members="def __setattr__(self, name, value):\n    if self.__dict__.get('frozen'):\n"
            "        raise AttributeError(name)\n    super().__setattr__(name, value)"
        ),
    ),
    "hook on every module of the process": (
        POSTPROC,
        observed(
            "seen = []\nwith nn.modules.module.register_module_forward_hook(lambda *call: seen.append(call[2].dtype)"
            " if 'Bag' not in str(type(call[0])) else None):\n    model(*inputs)\nreturn len(seen)"
        ),
    ),
    "leaves counted": (POSTPROC, observed("return len([m for m in model.modules() if len(m._parameters) == 0])")),
    "children of a module found by a walk": (
        POSTPROC,
        observed("for m in model.modules():\n    if hasattr(m, 'ebc'):\n        return len(list(m.children()))"),
    ),
    "modules without a weight": (
        POSTPROC,
        observed("return len([m for m in model.modules() if getattr(m, 'weight', None) is None])"),
    ),
    "modules summed by a walk that changes the mode": (
        POSTPROC,
        observed("total = 0\nfor m in model.modules():\n    m.eval()\n    total += 1\nreturn total"),
    ),
    "name of the child probed from outside": (POSTPROC, observed("return getattr(model, 'fold', None) is None")),
    "name of the child given as an option": (
        POSTPROC._replace(init="vars(self).update(OPTIONS)"),
        Context(top="OPTIONS = dict(fold=3)", observe="return model.fold"),
    ),
    "function replaced by one with another default": (
        FAMILIES["wrapped postproc with a default"],
        Context(
            build="import network\nnetwork.fold = lambda kjt, by=1: "
            "KeyedJaggedTensor(['a'], kjt.values() % by, lengths=kjt.lengths())"
        ),
    ),
    "type of the container tested by a method": (
        STEPS,
        Context(
            members="def is_listed(self):\n    return isinstance(self.steps, nn.ModuleList)",
            observe="return model.is_listed()",
        ),
    ),
    "container joined with a list": (
        STEPS,
        Context(
            members="def all_steps(self):\n    return self.steps + nn.ModuleList([self.fc])",
            observe="return len(model.all_steps())",
        ),
    ),
    "table replaced by a hook on loading": (
        FAMILIES["features by a table"],
        function(
            "network.register_load_state_dict_post_hook(lambda m, _: setattr(m, 'table', torch.zeros(10).long()))\n"
            "    network.load_state_dict(network.state_dict())"
        ),
    ),
    "argument changed in place by the postproc": (
        sparse(
            "extras = [x * self.n]\nids = self.shift(kjt, extras)\nx = x * len(extras)",
            "self.shift = Shift()",
            SHIFT.replace("        return", "        extras.append(by)\n        return"),
        ),
        NOTHING,
    ),
}
