"""Steps from a tensor to a tensor of the same shape, after a lookup."""

from differential.constructs import Stage
from differential.parts import untraceable_function, untraceable_lines, untraceable_module
from differential.scope import OTHER_CHILDREN

DENSE_STEPS = Stage("dense")
LINEAR = "nn.Linear(WIDTH, WIDTH)"


def _loop_over(scope, x, members):
    x = scope.variable("hidden", x)
    layers = scope.child("layers", f"nn.ModuleList([{members}])")
    header, layer = scope.pick(
        (f"for layer in {layers}:", "layer"),
        (f"for _, layer in enumerate({layers}):", "layer"),
        (f"for depth in range(len({layers})):", f"{layers}[depth]"),
    )
    scope.emit(f"{header}\n    {x} = {layer}({x})")
    return x


@DENSE_STEPS.harmless(2)
def loop_over_dense_layers(scope, x):
    return _loop_over(scope, x, f"{LINEAR}, nn.ELU()")


@DENSE_STEPS.harmless(3)
def untraceable_in_leaf(scope, x):
    module = untraceable_module(scope)
    return f"{scope.child('limiter', scope.pick(module, f'nn.Sequential({LINEAR}, {module})'))}({x})"


@DENSE_STEPS.harmless(3)
def untraceable_in_wrapped(scope, x):
    return f"{scope.define('limit', untraceable_function(scope), wrapped=True)}({x})"


@DENSE_STEPS.harmless(2)
def untraceable_behind_guard(scope, x):
    x = scope.variable("hidden", x)
    with scope.block(scope.pick("if not is_fx_tracing():", "if torch.jit.is_scripting():")):
        scope.emit("\n".join(untraceable_lines(scope, x)))
    return x


@DENSE_STEPS.harmless(2)
def branch_on_constant(scope, x):
    x = scope.variable("hidden", x)
    test = scope.pick("self.training", f"{x} is not None", "len(KEYS) > 1", None) or scope.flag("damped")
    scope.emit(f"if {test}:\n    {x} = {x} * 0.5")
    return x


@DENSE_STEPS.harmless()
def loop_over_list_of_tensors(scope, x):
    terms = scope.variable("terms", f"[{x}, batch.dense]")
    return f"(sum(term * 0.5 for term in {terms}) / len({terms}))"


@DENSE_STEPS.harmless()
def traceable_tensor_code(scope, x):
    x = scope.named("hidden", x)
    return scope.pick(f"({x} / {x}.size(0))", f"torch.where({x} > 0, {x}, {x} * 0.5)", f"{x}.view({x}.shape[0], -1)")


@DENSE_STEPS.harmless()
def dense_module_used_freely(scope, x):
    """Everything that a postproc may not be put through."""
    dropout = scope.child("dropout", "nn.Dropout(0.0)")
    return f"({dropout}({dropout}.forward({dropout}({x}))) + {dropout}.p + {scope.buffer('shift')}[0])"


@DENSE_STEPS.harmless()
def derived_collection_to_dense_leaf(scope, x):
    template = "class NAME(nn.Module):\n    def forward(self, terms):\n        return terms[0] + terms[1]"
    terms = scope.pick(f"[{x}, batch.dense * 0.1]", f"({x}, batch.dense)")
    return f"{scope.child('merge', scope.define('Merge', template) + '()')}({terms})"


@DENSE_STEPS.harmless()
def children_loop_in_constructor(scope, x):
    linear = scope.child("projection", LINEAR)
    scope.setup("""
        for child in self.children():
            if isinstance(child, nn.Linear):
                nn.init.zeros_(child.bias)
    """)
    return f"{linear}({x})"


@DENSE_STEPS.defect(4)
def untraceable_inline(scope, x):
    x = scope.variable("hidden", x)
    scope.emit("\n".join(untraceable_lines(scope, x)))
    return x


@DENSE_STEPS.defect()
def untraceable_behind_torchrec_guard(scope, x):
    """Only torchrec.fx.Tracer sets this flag. The pipeline's tracer does not."""
    x = scope.variable("hidden", x)
    with scope.block("if not torchrec_is_tracing():"):
        scope.emit("\n".join(untraceable_lines(scope, x)))
    return x


@DENSE_STEPS.defect()
def len_of_batch_field(scope, x):
    return f"({x} / len(batch.labels))"


@DENSE_STEPS.defect()
def loop_over_batch_field(scope, x):
    x = scope.variable("hidden", x)
    header = scope.pick("for group in batch.history:", "for _, group in batch.sparse_features.items():")
    scope.emit(f"{header}\n    {x} = {x} + 0.01 * group.lengths().sum()")
    return x


@DENSE_STEPS.defect()
def untraceable_in_plain_function(scope, x):
    return f"{scope.define('limit', untraceable_function(scope))}({x})"


@DENSE_STEPS.defect(2)
def wrap_lost_on_import(scope, x):
    project, layer = scope.project, scope.owner.layer
    if not project.is_package or layer == 0:
        return untraceable_in_plain_function(scope, x)
    return f"{project.define('limit', untraceable_function(scope), layer - 1, wrapped=True, loses_wrap=True)}({x})"


@DENSE_STEPS.defect(2)
def untraceable_in_container_member(scope, x):
    return _loop_over(scope, x, f"{LINEAR}, {untraceable_module(scope)}")


@DENSE_STEPS.defect()
def untraceable_in_entered_leaf(scope, x):
    is_marked = scope.chance(0.5)
    limiter = scope.child("limiter", untraceable_module(scope, traceable=is_marked))
    return f"{limiter}({x})" if is_marked else f"{limiter}.forward({x})"


@DENSE_STEPS.defect(3)
def loop_over_named_children(scope, x):
    x = scope.variable("hidden", x)
    name = scope.child("refine", LINEAR).removeprefix("self.")
    scope.emit(f"""
        for name, child in {scope.pick("self.named_children()", "self._modules.items()")}:
            if name not in {OTHER_CHILDREN}[{name}]:
                {x} = child({x})
    """)
    return x


@DENSE_STEPS.defect(2)
def loop_over_children_by_type(scope, x):
    """The child that the referee attaches is a Softsign."""
    x = scope.variable("hidden", x)
    scope.child("activation", "nn.Tanh()")
    scope.emit(f"""
        for child in {scope.pick("self.children()", "self._modules.values()", "self.modules()")}:
            if isinstance(child, (nn.Tanh, nn.Softsign)):
                {x} = child({x})
    """)
    return x
