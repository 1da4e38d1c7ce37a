"""Functions and modules that several constructs use. Every result depends on every argument."""


def shifted(ids, by):
    return f"KeyedJaggedTensor({ids}.keys(), ({ids}.values() + {by}) % ROWS, lengths={ids}.lengths())"


def remap_function(scope, wrapped):
    template = f"""
        def NAME(kjt: KeyedJaggedTensor, by: int = 1) -> KeyedJaggedTensor:
            return {shifted("kjt", "by")}
    """
    return scope.define(scope.pick("remap", "rehash", "_move_ids"), template, wrapped)


def offset_class(scope, traceable=False):
    mark = "_is_pytorch_fx_traceable = True\n\n            " if traceable else ""
    template = f"""
        class NAME(nn.Module):
            {mark}def __init__(self, by: int = 1) -> None:
                super().__init__()
                self.by = by

            def forward(self, kjt: KeyedJaggedTensor) -> KeyedJaggedTensor:
                return {shifted("kjt", "self.by")}
    """
    return scope.define(scope.pick("Offset", "Hasher", "IdMapper"), template)


def offset_child(scope):
    return scope.child(scope.pick("offset", "hasher", "prep"), f"{offset_class(scope)}({scope.random.randint(1, 9)})")


def call_mixer(scope, ids, extras):
    """Call a new postproc that takes any value or collection beside the ids."""
    template = f"""
        class NAME(nn.Module):
            def checksum(self, value) -> int:
                if isinstance(value, dict):
                    value = list(value.values())
                if isinstance(value, (list, tuple)):
                    return sum((place + 1) * self.checksum(each) for place, each in enumerate(value))
                return 0 if value is None else int(torch.as_tensor(value).sum() * 10)

            def forward(self, kjt: KeyedJaggedTensor, extras) -> KeyedJaggedTensor:
                return {shifted("kjt", "self.checksum(extras)")}
    """
    mixer = scope.child("mixer", f"{scope.define('Mixer', template)}()")
    extras = scope.maybe_named("extra", extras)
    return f"{mixer}({scope.pick(f'{ids}, {extras}', f'{ids}, extras={extras}', f'extras={extras}, kjt={ids}')})"


def bag_collection(scope):
    tables = f'bag_tables("{scope.project.fresh("table")}")'
    return f"EmbeddingBagCollection({scope.pick(tables, f'tables={tables}')})"


def untraceable_lines(scope, x):
    """Statements that change the tensor variable `x`, and stop the tracer."""
    return scope.pick(
        [f"if {x}.mean() > 0:", f"    {x} = {x} * 0.5"],
        [f"if {x}.size(0) > 2:", f"    {x} = {x} + 1"],
        [f"{x} = {x} * 0.5 if {x}.sum() > 0 else {x}"],
        [f"while {x}.abs().max() > 2:", f"    {x} = {x} / 2"],
        [f"assert {x}.shape[1] == WIDTH"],
        [f"{x} = {x} / len({x})"],
        [f"{x} = torch.stack([row * 0.5 for row in {x}])"],
        [f"for index in range({x}.size(0)):", f"    {x} = {x} + 0.1 * index"],
    )


def untraceable_function(scope):
    body = "".join(f"    {line}\n" for line in untraceable_lines(scope, "x"))
    return f"def NAME(x: torch.Tensor) -> torch.Tensor:\n{body}    return x"


def untraceable_module(scope, traceable=False):
    mark = "    _is_pytorch_fx_traceable = True\n\n" if traceable else ""
    body = "".join(f"        {line}\n" for line in untraceable_lines(scope, "x"))
    template = f"class NAME(nn.Module):\n{mark}    def forward(self, x: torch.Tensor):\n{body}        return x"
    return f"{scope.define('Limiter', template)}()"
