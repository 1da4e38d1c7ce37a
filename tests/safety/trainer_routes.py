"""The ways from a batch to a lookup: what each reads, and how a trainer may change that."""

from collections.abc import Sequence
from typing import NamedTuple

from safety.families import FAMILIES, FOLD, Family, sparse
from safety.trainer_deeds import BUILT, EPOCH, SHARDED, STEP, Deed

VALUE = "$step + 3"
"""Never the 2 with which the settings start."""
MOMENTS = (BUILT, SHARDED, STEP, STEP, STEP, EPOCH, EPOCH)


def changes(*statements, **more):
    return [Deed(each, MOMENTS, **more) for each in statements]


def assignments(owner, name, value=VALUE):
    """The spellings of `owner.name = value`."""
    spellings = changes(
        f"{owner}.{name} = {value}",
        f"target = {owner}\ntarget.{name} = {value}",
        f"setattr({owner}, '{name}', {value})",
        f"for key, value in dict({name}={value}).items():\n    setattr({owner}, key, value)",
        f"key, _, _ = '{name}=next'.partition('=')\nsetattr({owner}, key, {value})",
    )
    return spellings + by_method(f"{owner}.{name} = value", value) * ("$net" in owner)


def by_method(statement, value=VALUE):
    method = f"def advance(self, value):\n    {statement.replace('$net', 'self')}"
    return changes(f"$net.advance({value})", f"getattr($net, 'ad' + 'vance')({value})", members=method)


def global_changes(name, value=VALUE):
    setter = f"def configure(value):\n    global {name}\n    {name} = value"
    return assignments("network", name, value) + changes(f"network.configure({value})", top=setter)


def buffer_changes(path):
    return changes(
        f"$net.{path}.add_(1)",
        f"$net.{path}.copy_(($net.{path} + 1) % 10)",
        f"dict($net.named_buffers())['{path}'].fill_({VALUE})",
        f"$net.load_state_dict({{'{path}': ($net.{path} + 1) % 10}}, strict=False)",
    ) + by_method(f"$net.{path}.fill_(value)")


class Setting(NamedTuple):
    read: str
    """An expression for `forward`."""
    changes: list[Deed]
    init: str = ""
    top: str = ""
    members: str = ""


SCHEDULE = "class Schedule:\n    by = 2"
NUMBERS = {
    "attribute": Setting("self.n", assignments("$net", "n")),
    "property": Setting("self.by", assignments("$net", "n"), members="@property\ndef by(self):\n    return self.n"),
    "copy of an option": Setting("self.by", changes(f"$config['by'] = {VALUE}"), "self.by = config['by']"),
    "dict": Setting(
        "self.config['by']",
        changes(f"$config['by'] = {VALUE}", f"$config.update(by={VALUE})", "$net.config['by'] += 1")
        + by_method("$net.config['by'] = value"),
        "self.config = config",
    ),
    "list": Setting(
        "self.sizes[-1]",
        changes(f"$config['sizes'].append({VALUE})", "$config['sizes'][-1] += 1", "$net.sizes.reverse()"),
        "self.sizes = config['sizes']",
    ),
    "options": Setting(
        "self.options.by",
        assignments("$config['options']", "by") + assignments("$net.options", "by"),
        "self.options = config['options']",
    ),
    "global": Setting("BY", global_changes("BY"), top="BY = 2"),
    "global dict": Setting("OPTIONS['by']", changes(f"network.OPTIONS['by'] = {VALUE}"), top="OPTIONS = {'by': 2}"),
    "attribute of another class": Setting("Schedule.by", assignments("network.Schedule", "by"), top=SCHEDULE),
    "class attribute": Setting(
        "self.by", assignments("network.Model", "by") + assignments("type($net)", "by"), members="by = 2"
    ),
    "buffer": Setting("self.by", buffer_changes("by"), "self.register_buffer('by', torch.tensor(2))"),
    "constant": Setting("2", []),
}
"""Each takes the place of `self.n` in a route."""
SHARED_NUMBERS = {name: each for name, each in NUMBERS.items() if each.top}
"""Those that code outside the model can read. Each takes the place of `SHARED`."""

FIELD = Setting("batch.ids", [])
SOURCES = {
    "group": Setting("batch.groups[self.group]", assignments("$net", "group", "'views'"), "self.group = 'clicks'"),
    "group by a dict": Setting(
        "batch.groups[self.keys['group']]", changes("$config['group'] = 'views'"), "self.keys = config"
    ),
    "global group": Setting("batch.groups[GROUP]", global_changes("GROUP", "'views'"), top="GROUP = 'clicks'"),
    "field by a flag": Setting(
        "batch.groups['views'] if self.warm else batch.ids", assignments("$net", "warm", "True"), "self.warm = False"
    ),
}
"""Where `kjt` comes from, if not from `FIELD`."""

UNRELATED_CHANGES = changes("$net.epoch = $step", "$config['rate'] = 0.1 * $step", "$net.head.bias.data.mul_(0.5)")


class Route(NamedTuple):
    family: Family
    changes: Sequence[Deed] = ()
    """Of its postprocs and tables, and looks at them."""


SALT = """
class Salt(nn.Module):
    def __init__(self):
        super().__init__()
        {}

    def forward(self, kjt, more=0):
        return KeyedJaggedTensor(kjt.keys(), (kjt.values() + {} + more) % 10, lengths=kjt.lengths())
"""
PLAIN, BUFFERED = (
    SALT.format("self.by = 2", "self.by"),
    SALT.format("self.register_buffer('by', torch.tensor(2))", "self.by"),
)
WRAPPED = f"@torch.fx.wrap\n{FOLD}"
ONE, SEVERAL = "self.shift = Salt()", "self.steps = nn.ModuleList([Salt(), Salt()])"
LOOP = "ids = kjt\nfor step in self.steps:\n    ids = step(ids)"
OF_ONE = (*assignments("$net.shift", "by"), *changes("$seen.append($net.shift.by)"))
OF_LIST = changes("$seen.append(len($net.steps))", "$seen.append(type($net.steps[0]).__name__)")
OF_EACH = "for each in $net.steps:\n    each.by"
DERIVED = FAMILIES["derived argument"]
OWN_CHANGES = {
    "features by a setting that may be unset": changes(f"$net.flag, $net.extra = True, {VALUE}"),
    "features by a table": changes("$net.table.copy_($net.table.roll(1))")
    + assignments("$net", "table", "torch.arange(10)"),
    "features by a static method": assignments("$net", "hashed", "torch.zeros_like"),
    "list of postprocs": [*OF_LIST, *changes("$net.steps.append(network.Shift())")],
    "dict of postprocs": changes("$seen.append(list($net.steps))", "$net.steps['2'] = network.Shift()"),
}
ROUTES = {
    **{name: Route(each, OWN_CHANGES.get(name, ())) for name, each in FAMILIES.items() if each.is_sparse},
    # The pipeline passes None for a derived tensor in a list. Curing a crash is no fault, so this postproc bears it.
    "derived argument": Route(DERIVED._replace(top=DERIVED.top.replace("extras is None", "extras[0] is None"))),
    "derived tensor": Route(sparse("ids = self.shift(kjt, kjt.values() % self.n)", ONE, PLAIN), OF_ONE),
    "wrapped postproc by keyword": Route(sparse("by = self.n\nids = fold(kjt, by=by)", top=WRAPPED)),
    "wrapped postproc that reads a setting": Route(
        sparse("ids = fold(kjt)", top=WRAPPED.replace("by + 2", "SHARED + by"))
    ),
    "postproc": Route(sparse("ids = self.shift(kjt)", ONE, PLAIN), OF_ONE),
    "postproc with an argument": Route(sparse("ids = self.shift(kjt, self.n)", ONE, PLAIN), OF_ONE),
    "postproc that reads a setting": Route(sparse("ids = self.shift(kjt)", ONE, SALT.format("pass", "SHARED"))),
    "postproc with a buffer": Route(sparse("ids = self.shift(kjt)", ONE, BUFFERED), buffer_changes("shift.by")),
    "postproc called by its method": Route(sparse("ids = self.shift.forward(kjt, self.n)", ONE, PLAIN), OF_ONE),
    "postproc after a wrapped one": Route(
        sparse("ids = self.shift(fold(kjt, self.n))", ONE, f"{PLAIN}\n\n{WRAPPED}"), OF_ONE
    ),
    "list of postprocs with settings": Route(
        sparse(LOOP, SEVERAL, PLAIN), (*OF_LIST, *assignments("$net.steps[1]", "by"), *changes(f"{OF_EACH} = {VALUE}"))
    ),
    "list of postprocs with buffers": Route(
        sparse(LOOP, SEVERAL, BUFFERED),
        changes(f"{OF_EACH}.fill_({VALUE})", "for name, each in $net.named_buffers():\n    each.add_('steps' in name)"),
    ),
}
