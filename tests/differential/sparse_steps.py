"""Steps from ids to ids, on the way to a lookup."""

from differential.constructs import Stage
from differential.parts import call_mixer, offset_child, offset_class, remap_function, shifted
from differential.signatures import call_any_function

SPARSE_STEPS = Stage("sparse")


def _own_postproc(scope, stem, setup, statements):
    lines = ["class NAME(nn.Module):"]
    if setup:
        lines += ["    def __init__(self) -> None:", "        super().__init__()", f"        {setup}", ""]
    lines += ["    def forward(self, kjt: KeyedJaggedTensor):", *(f"        {line}" for line in statements)]
    layer = scope.owner.layer  # The class may use any definition that the scope can.
    return scope.child(stem.lower() + "_step", scope.project.define(stem, "\n".join(lines), layer) + "()")


def _flat_collection(scope, element):
    """A list or dict that holds `element`, written in one of many ways."""
    other = scope.pick("3", "batch.labels")
    form = scope.pick("literal", "literal", "append", "assign", "extend")
    if form == "literal":
        return scope.pick(
            f"[{element}]",
            f"[{other}, {element}]",
            f'{{"first": {element}, "second": {other}}}',
            f"dict(first={other}, second={element})",
            f"[{other}] + [{element}]",
            f"[each for each in ({element}, {other})]",
            f'{{key: {element} for key in ["only"]}}',
        )
    collection = scope.variable("side", "{}" if form == "assign" else f"[{other}]")
    fill = {"append": f".append({element})", "extend": f" += [{element}]", "assign": f'["first"] = {element}'}
    scope.emit(collection + fill[form])
    return collection


def _derived(scope):
    forms = ("batch.dense * 2", "batch.dense.sqrt()", "torch.ones_like(batch.dense)", "batch.labels + batch.labels")
    return scope.maybe_named("scaled", scope.pick(*forms, "batch.dense.size(0)"))


@SPARSE_STEPS.harmless(6)
def postproc(scope, ids):
    return f"{offset_child(scope)}({scope.pick('', '', 'kjt=')}{ids})"


@SPARSE_STEPS.harmless()
def identity_module(scope, ids):
    return f"{scope.child('passthrough', 'nn.Identity()')}({ids})"


@SPARSE_STEPS.harmless()
def identity_function(scope, ids):
    function = scope.define("keep", "def NAME(kjt: KeyedJaggedTensor) -> KeyedJaggedTensor:\n    return kjt")
    return f"{function}({ids})"


@SPARSE_STEPS.harmless()
def sequential_called_whole(scope, ids):
    offset = offset_class(scope)
    return f"{scope.child('steps', f'nn.Sequential({offset}(1), {offset}(2))')}({ids})"


@SPARSE_STEPS.harmless()
def postproc_with_own_buffer(scope, ids):
    setup = 'self.register_buffer("by", torch.tensor(4))'
    return f"{_own_postproc(scope, 'Buffered', setup, ['return ' + shifted('kjt', 'self.by')])}({ids})"


@SPARSE_STEPS.harmless()
def postproc_that_branches(scope, ids):
    statements = ["if len(kjt.values()) > 1000:", "    return kjt", f"return {shifted('kjt', 5)}"]
    return f"{_own_postproc(scope, 'Capped', '', statements)}({ids})"


@SPARSE_STEPS.harmless()
def postproc_around_wrapped(scope, ids):
    return f"{_own_postproc(scope, 'Shell', '', [f'return {remap_function(scope, wrapped=True)}(kjt)'])}({ids})"


@SPARSE_STEPS.harmless()
def postproc_that_loops(scope, ids):
    setup = f"self.stages = nn.ModuleList([{offset_class(scope)}(by) for by in (1, 2)])"
    statements = ["for stage in self.stages:", "    kjt = stage(kjt)", "return kjt"]
    return f"{_own_postproc(scope, 'Chain', setup, statements)}({ids})"


@SPARSE_STEPS.harmless()
def postproc_in_each_arm(scope, ids):
    ids, offset = scope.named("ids", ids), offset_child(scope)
    return scope.variable("ids", f"{offset}({ids}) if {scope.flag()} else {offset}(batch.spare)")


@SPARSE_STEPS.harmless()
def postproc_applied_to_own_output(scope, ids):
    """Both calls are replayed, the outer one's result is cached last, and nothing else reads the inner one's."""
    offset = offset_child(scope)
    return f"{offset}({scope.maybe_named('ids', f'{offset}({ids})')})"


@SPARSE_STEPS.harmless(2)
def constant_argument(scope, ids):
    if scope.chance(0.3):
        return call_mixer(scope, ids, scope.attribute("salt", scope.pick("7", "[1, 2]")))
    return call_mixer(scope, ids, scope.pick("3", "None", "(1, 2)", "[[1], 2]", '{"a": [1, 2]}', "WIDTH * 2"))


@SPARSE_STEPS.harmless()
def field_argument(scope, ids):
    return call_mixer(scope, ids, scope.pick("batch.dense", "batch.labels", "batch.dense[0]", "batch.dense.shape[0]"))


@SPARSE_STEPS.harmless(2)
def fields_in_flat_collection(scope, ids):
    return call_mixer(scope, ids, _flat_collection(scope, "batch.dense"))


@SPARSE_STEPS.harmless(2)
def postproc_output_in_flat_collection(scope, ids):
    output = scope.maybe_named("squashed", f"{scope.child('squash', 'nn.Sigmoid()')}(batch.dense)")
    return call_mixer(scope, ids, _flat_collection(scope, output))


@SPARSE_STEPS.harmless()
def computed_only_when_scripting(scope, ids):
    ids = scope.variable("ids", ids)
    scope.emit(f"if torch.jit.is_scripting():\n    {ids} = {ids}.permute([1, 0])")
    return ids


@SPARSE_STEPS.harmless()
def checked_unless_tracing(scope, ids):
    ids = scope.named("ids", ids)
    scope.emit(f"if not is_fx_tracing():\n    assert len({ids}.keys()) == 2")
    return ids


@SPARSE_STEPS.defect(10)
def wrapped_function(scope, ids):
    if scope.chance(0.6):
        return call_any_function(scope, ids, wrapped=True)
    arguments = scope.pick(ids, f"{ids}, 3", f"{ids}, by=2", f"kjt={ids}", f"{ids}, batch.dense.size(0)")
    return f"{remap_function(scope, wrapped=True)}({arguments})"


@SPARSE_STEPS.defect()
def wrapped_with_attribute(scope, ids):
    return f"{remap_function(scope, wrapped=True)}({ids}, {scope.attribute('stride', 6)})"


@SPARSE_STEPS.defect()
def wrapped_in_loop(scope, ids):
    ids = scope.variable("ids", ids)
    scope.emit(
        f"for by in {scope.pick('(1, 2)', 'range(1, 3)')}:\n    {ids} = {remap_function(scope, True)}({ids}, by)"
    )
    return ids


@SPARSE_STEPS.defect(3)
def plain_function(scope, ids):
    if scope.chance(0.6):
        return call_any_function(scope, ids, wrapped=False)
    return f"{remap_function(scope, wrapped=False)}({ids}{scope.pick('', ', 4', ', by=5')})"


@SPARSE_STEPS.defect(3)
def inline_computation(scope, ids):
    ids = scope.named("ids", ids)
    values = scope.maybe_named("moved", f"({ids}.values() + 2) % ROWS")
    arguments = scope.pick(f"{ids}.keys(), {values}", f"keys=KEYS, values={values}")
    constructor = scope.pick("KeyedJaggedTensor", "KeyedJaggedTensor", "KeyedJaggedTensor.from_lengths_sync")
    return f"{constructor}({arguments}, lengths={ids}.lengths())"


@SPARSE_STEPS.defect(3)
def kjt_method(scope, ids):
    return ids + scope.pick(".permute([1, 0])", '.to(torch.device("cpu"))', ".split([2])[0]", ".sync()")


@SPARSE_STEPS.defect(3)
def derived_argument(scope, ids):
    return call_mixer(scope, ids, _derived(scope))


@SPARSE_STEPS.defect(6)
def derived_in_flat_collection(scope, ids):
    return call_mixer(scope, ids, _flat_collection(scope, _derived(scope)))


@SPARSE_STEPS.defect(4)
def traced_in_tuple_or_nested(scope, ids):
    value = _derived(scope) if scope.chance(0.3) else "batch.dense"
    forms = (f"({value}, 1)", f"[[{value}], 2]", f'{{"outer": [{value}]}}', f'[{{"inner": {value}}}]')
    return call_mixer(scope, ids, scope.pick(*forms, f"tuple([{value}])"))


@SPARSE_STEPS.defect(2)
def postproc_with_parameters(scope, ids):
    setup = scope.pick("self.gain = nn.Parameter(torch.ones(1))", "self.gain = nn.Linear(1, 1)")
    return f"{_own_postproc(scope, 'Learned', setup, ['return ' + shifted('kjt', 2)])}({ids})"


@SPARSE_STEPS.defect(2)
def buffer_argument(scope, ids):
    return call_mixer(scope, ids, scope.buffer("boundaries"))


@SPARSE_STEPS.defect(2)
def postproc_called_twice(scope, ids):
    offset = offset_child(scope)
    return call_mixer(scope, f"{offset}({ids})", f"{offset}(batch.spare)._values")


@SPARSE_STEPS.defect(2)
def postproc_forward_called(scope, ids):
    return f"{offset_child(scope)}.forward({ids})"


@SPARSE_STEPS.defect(2)
def postproc_from_container(scope, ids):
    offset = f"{offset_class(scope)}(3)"
    container, access = scope.pick(
        (f"nn.ModuleList([{offset}])", "[0]"),
        (f"nn.Sequential({offset})", "[-1]"),
        (f'nn.ModuleDict({{"hash": {offset}}})', scope.pick('["hash"]', ".hash")),
    )
    return f"{scope.child('steps', container)}{access}({ids})"


@SPARSE_STEPS.defect(3)
def postprocs_looped_over(scope, ids):
    offset = offset_class(scope)
    container, access = scope.pick(
        (f"nn.ModuleList([{offset}(by) for by in (1, 2)])", ""),
        (f"nn.Sequential({offset}(1), {offset}(2))", scope.pick("", ".children()")),
        (f'nn.ModuleDict({{"a": {offset}(1), "b": {offset}(2)}})', ".values()"),
    )
    ids = scope.variable("ids", ids)
    scope.emit(f"for step in {scope.child('steps', container)}{access}:\n    {ids} = step({ids})")
    return ids


@SPARSE_STEPS.defect(2)
def postproc_marked_traceable(scope, ids):
    if scope.chance(0.5):
        return f"{scope.child('marked', offset_class(scope, traceable=True) + '()')}({ids})"
    offset = offset_child(scope)
    scope.setup(f"{offset}._is_pytorch_fx_traceable = True")
    return f"{offset}({ids})"


@SPARSE_STEPS.defect(2)
def postproc_attribute_read(scope, ids):
    offset = offset_child(scope)
    return call_mixer(scope, f"{offset}({ids})", f"{offset}.by")


@SPARSE_STEPS.defect()
def postprocs_found_among_children(scope, ids):
    """Once swapped for its wrapper the postproc is skipped, and the assertion fails."""
    offset = offset_class(scope)
    scope.child("first", f"{offset}(2)")
    ids, count = scope.variable("ids", ids), scope.variable("applied", "0")
    scope.emit(f"""
        for child in self.children():
            if isinstance(child, {offset}):
                {ids} = child({ids})
                {count} += 1
    """)
    scope.emit(f"assert {count} == 1")
    return ids


@SPARSE_STEPS.defect()
def computed_unless_tracing(scope, ids):
    ids = scope.variable("ids", ids)
    scope.emit(f"if not is_fx_tracing():\n    {ids} = {remap_function(scope, wrapped=False)}({ids})")
    return ids
