"""Ways to hold and call one lookup, or a group of two. Each gives a tensor of WIDTH columns."""

from differential.constructs import Stage
from differential.parts import bag_collection, offset_child, offset_class, remap_function

LOOKUPS = Stage("lookup")
GROUPS = Stage("group")
GROUP_KEYS = '["likes", "shares"]'


def _bag_child(scope):
    return scope.child(scope.pick("ebc", "sparse_arch", "embeddings", "bags"), bag_collection(scope))


def _holder(scope, template):
    """A child of a class of its own that holds a lookup."""
    holder = scope.define("Encoder", template.replace("LOOKUP", bag_collection(scope)))
    return scope.child("encoder", f"{holder}()")


@LOOKUPS.harmless(6)
def bag_lookup(scope, ids):
    pooled = scope.maybe_named("keyed", f"{_bag_child(scope)}({scope.pick('', '', 'features=')}{ids})")
    return f"{pooled}.values()"


@LOOKUPS.harmless(2)
def sequence_lookup(scope, ids):
    lookup = scope.child("sequences", f'EmbeddingCollection(sequence_tables("{scope.project.fresh("table")}"))')
    return f'({lookup}({ids})["query"].values().mean(0) + batch.dense)'


@LOOKUPS.harmless(2)
def lookup_from_factory(scope, ids):
    factory = scope.define("make_lookup", f"def NAME() -> nn.Module:\n    return {bag_collection(scope)}")
    return f"{scope.child('made', f'{factory}()')}({ids}).values()"


@LOOKUPS.harmless(2)
def lookup_passed_in(scope, ids):
    is_annotated = scope.chance(0.7)
    name = scope.child_name("given") if is_annotated else scope.project.fresh("user") + "_ebc"
    if not is_annotated:
        scope.host.children.append(name)
    scope.host.parameters.append(f"{name}: EmbeddingBagCollection" if is_annotated else name)
    scope.host.arguments.append(f"{name}={bag_collection(scope)}")
    scope.setup(f"self.{name} = {name}")
    return f"self.{name}({ids}).values()"


@LOOKUPS.harmless(2)
def lookup_made_conditionally(scope, ids):
    name, flag = scope.child_name("optional"), scope.flag("has_sparse")
    scope.host.add_method(f"""
        def _init_{name}(self) -> None:
            self.{name} = None
            if {flag}:
                self.{name} = {bag_collection(scope)}
    """)
    scope.setup(f"self._init_{name}()")
    pooled = scope.variable("pooled", "batch.dense")
    scope.emit(f"if self.{name} is not None:\n    {pooled} = self.{name}({ids}).values()")
    return pooled


@LOOKUPS.harmless()
def lookup_behind_property(scope, ids):
    name = scope.project.fresh("active_lookup")
    scope.owner.add_method(f"@property\ndef {name}(self) -> nn.Module:\n    return {_bag_child(scope)}")
    return f"self.{name}({ids}).values()"


@LOOKUPS.harmless()
def lookup_from_container(scope, ids):
    return f"{scope.child('shards', f'nn.ModuleList([{bag_collection(scope)}])')}[0]({ids}).values()"


@LOOKUPS.harmless()
def lookup_in_each_arm(scope, ids):
    lookup, pooled = _bag_child(scope), scope.project.fresh("pooled")
    scope.emit(f"""
        if {scope.flag()}:
            {pooled} = {lookup}({ids}).values()
        else:
            {pooled} = {lookup}(batch.spare).values()
    """)
    return pooled


@LOOKUPS.defect(2)
def lookup_called_twice(scope, ids):
    lookup = _bag_child(scope)
    return f"({lookup}({ids}).values() - {lookup}(batch.spare).values())"


@LOOKUPS.defect()
def lookup_found_among_children(scope, ids):
    template = """
        class NAME(nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.bag = LOOKUP

            def forward(self, kjt: KeyedJaggedTensor, x: torch.Tensor):
                for child in self.children():
                    if isinstance(child, EmbeddingBagCollection):
                        x = x + child(kjt).values()
                return x
    """
    return f"{_holder(scope, template)}({ids}, batch.dense)"


@LOOKUPS.defect(2)
def loop_over_self(scope, ids):
    base, members, loop, first = scope.pick(
        ("ModuleList", "[LOOKUP, nn.ELU()]", "enumerate(self)", "0"),
        ("ModuleDict", '{"bag": LOOKUP, "act": nn.ELU()}', "self.items()", '"bag"'),
    )
    template = f"""
        class NAME(nn.{base}):
            def __init__(self) -> None:
                super().__init__({members})

            def forward(self, x):
                for key, member in {loop}:
                    x = member(x).values() if key == {first} else member(x)
                return x
    """
    return f"{_holder(scope, template)}({ids})"


def _group(scope, prepare):
    """Call each lookup of a ModuleDict on what `prepare` makes of the ids under `key`."""
    keys = scope.attribute("group_keys", GROUP_KEYS) if scope.chance(0.6) else GROUP_KEYS
    member = f'EmbeddingBagCollection(bag_tables("{scope.project.fresh("group")}_" + key))'
    if scope.chance(0.5):
        group = scope.child("by_feature", f"nn.ModuleDict({{key: {member} for key in {keys}}})")
    else:
        group = scope.child("by_feature", "nn.ModuleDict()")
        scope.setup(f"for key in {keys}:\n    {group}[key] = {member}")
    loop, lookup = scope.pick(
        (f"for key, lookup in {group}.items()", "lookup"),
        (f"for key, lookup in zip({keys}, {group}.values())", "lookup"),
        (f"for key in {keys}", f"{group}[key]"),
    )
    ids = prepare("batch.sparse_features[key]")
    if scope.chance(0.4):
        outputs = scope.variable("outputs", f"[{lookup}({ids}).values() {loop}]")
    else:
        outputs = scope.variable("outputs", "[]")
        with scope.block(f"{loop}:"):
            scope.emit(f"{outputs}.append({lookup}({scope.maybe_named('ids', ids)}).values())")
    return scope.pick(f"sum({outputs})", f"torch.stack({outputs}).sum(0)")


@GROUPS.harmless(3)
def loop_over_lookups(scope):
    return _group(scope, lambda ids: ids)


@GROUPS.harmless()
def postproc_per_lookup(scope):
    calls = (f'"{key}": {offset_child(scope)}(batch.sparse_features["{key}"])' for key in ("likes", "shares"))
    prepared = scope.variable("prepared", f"{{{', '.join(calls)}}}")
    return _group(scope, lambda _: f"{prepared}[key]")


@GROUPS.harmless()
def postproc_output_shared(scope):
    shared = scope.variable("shared", f"{offset_child(scope)}(batch.spare)")
    return _group(scope, lambda _: shared)


@GROUPS.defect()
def wrapped_output_shared(scope):
    shared = scope.variable("shared", f"{remap_function(scope, wrapped=True)}(batch.spare)")
    return _group(scope, lambda _: shared)


@GROUPS.defect(2)
def wrapped_in_loop_over_lookups(scope):
    return _group(scope, lambda ids: f"{remap_function(scope, wrapped=True)}({ids})")


@GROUPS.defect(2)
def postproc_shared_by_lookups(scope):
    return _group(scope, lambda ids: f"{offset_child(scope)}({ids})")


@GROUPS.defect()
def postprocs_in_module_dict(scope):
    steps = scope.child("steps", f"nn.ModuleDict({{key: {offset_class(scope)}(2) for key in {GROUP_KEYS}}})")
    return _group(scope, lambda ids: f"{steps}[key]({ids})")
