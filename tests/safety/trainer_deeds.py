"""What a trainer may do to its model besides training it.

Statements may name `$net` (the model as it was built), `$model` (the sharded root), `$pipeline`, `$config`,
`$twin`, `$checkpoint` and `$step`. They put what they observe in the list `$seen`.
"""

from typing import NamedTuple

BUILT, SHARDED, STEP, EPOCH, END = "when built", "when sharded", "after a step", "after an epoch", "at the end"
EARLY, LATE = (BUILT, SHARDED), (STEP, EPOCH, END)


class Deed(NamedTuple):
    statements: str = ""
    moments: tuple[str, ...] = EARLY + LATE
    members: str = ""
    """Of the model."""
    top: str = ""
    """For the model's file."""
    definitions: str = ""
    """For the trainer."""
    optimizer: str = ""
    """An expression, in place of the plain optimizer."""


def validation(call, moments=LATE):
    quiet = f"with torch.no_grad():\n    $seen.append({call}[1])"
    return [Deed(quiet, moments), Deed(f"$model.eval()\n{quiet}\n$model.train()", moments)]


VALIDATE = "$model(recdata.held_out())"
DIRECT_VALIDATION = [
    *validation(VALIDATE) * 2,
    *validation("$net(recdata.held_out())"),
    *validation("$net.forward(recdata.held_out())"),
    Deed("with torch.no_grad():\n    $seen.extend(map($model, recdata.batches(2, seed=50)))", LATE),
    *(
        Deed(use, LATE, members="@torch.no_grad()\ndef score(self, batch):\n    return self(batch)[1]")
        for use in (
            "$seen.append($net.score(recdata.held_out()))",
            "$seen.extend(map($net.score, [recdata.held_out()]))",
        )
    ),
    Deed(f"if $step > 5:\n    $pipeline.detach()\nwith torch.no_grad():\n    $seen.append({VALIDATE}[1])", LATE),
]
DETACHED = """\
@contextlib.contextmanager
def detached(pipeline):
    model = pipeline.detach()
    yield model
    pipeline.attach()"""
HARMLESS_VALIDATION = [
    *validation(VALIDATE, (SHARDED,)),
    *(Deed(f"$pipeline.detach()\n{each.statements}", LATE) for each in validation(VALIDATE)),
    Deed(
        "with detached($pipeline) as free, torch.no_grad():\n    $seen.append(free(recdata.held_out())[1])",
        LATE,
        definitions=DETACHED,
    ),
    # A sharded model cannot be copied, so the twin dates from before.
    Deed("$twin.head.load_state_dict($net.head.state_dict())\n$seen.append($twin(recdata.held_out())[1])", LATE),
    Deed("$seen.append(copy.deepcopy($net)(recdata.held_out())[1])", (BUILT,)),
    Deed("$seen.append($net.head(recdata.held_out().dense).detach())", LATE),
]

INITIALISE = """\
def initialise(module):
    if isinstance(module, nn.Linear):
        nn.init.orthogonal_(module.weight)"""
TOLERANT_WALKS = [
    Deed("$net.apply(initialise)", EARLY, definitions=INITIALISE),
    Deed("for each in $net.modules():\n    if isinstance(each, nn.Linear):\n        nn.init.zeros_(each.bias)"),
    Deed("for each in $net.children():\n    if type(each) is nn.Linear:\n        each.reset_parameters()"),
    Deed("for each in $net.modules():\n    if isinstance(each, nn.Dropout):\n        each.p = 0.0"),
    Deed("for each in $net.children():\n    each.train()"),
    Deed("$seen.append([name for name, each in $net.named_modules() if isinstance(each, nn.Linear)])"),
    Deed("$seen.append(sum(each.numel() for each in $net.parameters()))"),
    Deed("$seen.append([name for name, _ in $net.named_parameters()])"),
    Deed("$seen.append(sorted($net.state_dict()))"),
    Deed(optimizer="torch.optim.Adam([p for name, p in $model.named_parameters() if 'ebc' not in name], lr=0.05)"),
]

GROUPS = """\
def grouped(module):
    rates = dict(fc=0.1, head=0.05, ebc=0.01, shift=0.0, steps=0.0)
    children = list(module.named_children())
    groups = [dict(params=list(child.parameters()), lr={}) for depth, (name, child) in enumerate(children)]
    return torch.optim.SGD(groups, lr=0.1)"""
RATES = ("rates[name]", "0.1 * 0.5 ** (len(children) - depth)")
OTHER_CHILDREN = "for name, child in $net.named_children():\n    if name not in ('ebc', 'shift', 'steps'):\n        "
HOOK = "    each.register_forward_hook(lambda *_: $seen.append('called'))"
INTOLERANT_WALKS = [
    *(Deed(definitions=GROUPS.format(rate), optimizer="grouped($net)") for rate in RATES),
    Deed(OTHER_CHILDREN + "child.reset_parameters()"),
    Deed(OTHER_CHILDREN + "$seen.append(child.weight.detach().norm())"),
    Deed(OTHER_CHILDREN + "$seen.append(next(child.parameters()).dtype)"),
    Deed(f"for each in $net.children():\n{HOOK}", EARLY),
    Deed(f"for each in list($net.modules())[1:]:\n{HOOK}", EARLY),
    Deed("$seen.append(len(list($net.children())))"),
    Deed("$seen.append(sum(1 for _ in $model.modules()))", (SHARDED, *LATE)),
    Deed("$seen.append([name for name, _ in $model.named_modules()])", (SHARDED, *LATE)),
    Deed("$seen.append([type(each).__name__ for each in $net.children()])"),
    Deed("$seen.append({name: len(list(each.parameters())) for name, each in $net.named_children()})"),
    Deed("$net.apply(lambda each: $seen.append(each.training))"),
    Deed("$seen.append($net.depth())", members="def depth(self):\n    return len(self._modules)"),
]

WEIGHTS_SAVED = [
    Deed("torch.save($net.state_dict(), $checkpoint)\n$net.load_state_dict(torch.load($checkpoint))", (BUILT,)),
    Deed("torch.save($net.head.state_dict(), $checkpoint)", LATE),
]


class WholeSaving(NamedTuple):
    """It comes before sharding, since a sharded model cannot be pickled. `BUILD` makes a new `net`."""

    statements: str
    saves: bool = True
    loads: bool = False
    is_plain_pickle: bool = False


SAVE, LOAD = "torch.save(net, checkpoint)", "net = torch.load(checkpoint, weights_only=False)"
WHOLE_SAVINGS = [
    WholeSaving(f"BUILD\n{SAVE}"),
    WholeSaving("BUILD\ntorch.save({'model': net, 'epoch': 0}, checkpoint)"),
    WholeSaving("BUILD\ncheckpoint.write_bytes(pickle.dumps(net))", is_plain_pickle=True),
    WholeSaving(f"if checkpoint.exists():\n    {LOAD}\nelse:\n    BUILD\n    {SAVE}", loads=True),
    WholeSaving(f"if checkpoint.exists():\n    {LOAD}\nelse:\n    BUILD", saves=False, loads=True),
    WholeSaving(LOAD, saves=False, loads=True),
]
