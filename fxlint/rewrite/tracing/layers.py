"""Repairs for layers that the tracer cannot call: those built in `forward`, and those of einops."""

import ast

from fxlint.findings import Declined, Fix
from fxlint.knowledge import torch_layers
from fxlint.program import dataflow
from fxlint.program.classes import last_name, self_name
from fxlint.rewrite import constructors
from fxlint.rewrite.changes import Code
from fxlint.rewrite.draft import snake_case
from fxlint.rewrite.place import Place
from fxlint.rewrite.tracing import wraps
from fxlint.source import syntax
from fxlint.trace import tree
from fxlint.trace.values import Config, Const, Module

_EINOPS_CALLS = {
    "einops.layers.torch.Rearrange": ("rearrange", "self.pattern"),
    "einops.layers.torch.Reduce": ("reduce", "self.pattern, self.reduction"),
}


def hoist_into_init(place: Place) -> Fix | None:
    """Build stateless layers once, in `__init__`."""
    method, cls = place.function.node, place.function.owner
    built = _built_here(place)
    if not built or cls is None or not isinstance(method, ast.FunctionDef) or not cls.is_module:
        return None
    if not isinstance(place.site.frame.owner, Module) or not all(_can_be_shared(place, layer) for layer in built):
        return None
    calls = {
        layer.site.node: layer.type_name for layer in built if layer.site and isinstance(layer.site.node, ast.Call)
    }
    if not all(layer.site and layer.site.node in calls for layer in built) or not all(
        _is_fixed(place, c) for c in calls
    ):
        return None
    draft, receiver = place.draft, self_name(method)
    try:
        constructors.check_new_child(draft, cls, [place.trace])
        constructors.check_runs_first(draft, place.function, [place.trace])
    except Declined:
        return None
    needed = {read.id for call in calls for read in dataflow.reads(call)} - {receiver}
    if needed & dataflow.scope_names(constructors.constructor_of(cls)):
        return None
    names = {}
    for call, type_name in calls.items():
        stem = type_name.lower() if type_name.endswith("LU") else snake_case(type_name)
        names[call] = draft.attribute_name(cls, [stem, f"{stem}_layer"])
        place.replace(call, f"{receiver}.{names[call]}")
    constructors.append_to_init(
        draft, cls, lambda own: [Code(f"{own}.{name} = $0", place.as_of(own, call)) for call, name in names.items()]
    )
    draft.risks.append("the model gains a child, which models that were pickled whole do not have")
    return draft.fix("Build the layer in `__init__`")


def traceable_einops_layer(place: Place) -> Fix | None:
    """Build a subclass whose `forward` calls the wrapped function of einops."""
    call, draft = place.node, place.draft
    library = place.library_name(call.func) if isinstance(call, ast.Call) else ""
    if not isinstance(call, ast.Call) or library not in _EINOPS_CALLS:
        return None
    # The class goes above the first user in the file, so that all the fixes of a pass share that edit.
    layer = library.rpartition(".")[2]
    definitions = (each for each in place.file.tree.body if isinstance(each, (ast.ClassDef, ast.FunctionDef)))
    users = (
        each
        for each in definitions
        if any(isinstance(n, ast.Call) and last_name(n) == last_name(call) for n in syntax.walk(each))
    )
    first_user = next(users, call)
    base = draft.spelling(place.scope, library, first_user)
    if base is None:
        raise Declined(f"`{layer}` is not imported at the top of the file")
    function, arguments = _EINOPS_CALLS[library]
    local = wraps.imported_and_wrapped(place, "einops", function, first_user)
    code = Code(
        f'class _({base}):\n\t"""Calls the wrapped `{function}`, which torch.fx keeps as one node."""\n\n'
        f"\tdef forward(self, input):\n\t\treturn {local}(input, {arguments}, **self.axes_lengths)"
    )
    subclass = draft.define(place.scope, first_user, [f"Traceable{layer}", f"FxTraceable{layer}"], code)
    place.replace(call.func, subclass)
    draft.risks.append(f"TorchScript compiles `{layer}`, and not the function that the subclass calls")
    return draft.fix(f"Use a subclass of `{layer}` that calls the wrapped `{function}`")


def _built_here(place: Place) -> list[Module]:
    call = place.nearest(ast.Call)
    values = [*place.values(call.func), *place.values(call)] if call else []
    built = [v for v in values if isinstance(v, Module) and v.holder is None and v.site]
    return built if all(v.site and v.site.frame.function is place.function for v in built) else []


def _can_be_shared(place: Place, layer: Module) -> bool:
    """Whether one registered instance does what a new one did on every call."""
    given = layer.arguments
    # A loss keeps its weights as a buffer, which would become a new key of the `state_dict`.
    may_hold_weights = given and "Loss" in layer.type_name and (given.positional or "weight" in "".join(given.keywords))
    if may_hold_weights or tree.has_state(layer) is not False:
        return False
    for part in tree.descendants(layer):
        # A layer that is built anew is always in training mode, and a registered one follows `eval()`.
        follows_mode = any(word in name for word in torch_layers.MODE_DEPENDENT for name in part.lineage)
        classes = part.cls.mro if part.cls else []
        if follows_mode or any("training" in cls.members_used or cls.later_writers for cls in classes):
            return False
    return True


def _is_fixed(place: Place, call: ast.Call) -> bool:
    """Whether a construction means the same at the end of `__init__`."""
    local = dataflow.visible_locals(place.file, call)
    owner = place.site.frame.owner
    for read in (read for read in dataflow.reads(call) if read.id in local):
        attribute = place.parent(read)
        if place.values(read) != [owner] or not isinstance(attribute, ast.Attribute):
            return False
        values = place.values(attribute)
        is_setting = all(isinstance(v, Const) or (isinstance(v, Config) and not v.volatile) for v in values)
        if not is_setting or not _is_settled(place, attribute.attr):
            return False
    return not any(isinstance(node, ast.Call) and node is not call for node in syntax.walk(call))


def _is_settled(place: Place, name: str) -> bool:
    cls = place.function.owner
    return cls is not None and constructors.is_always_set(cls, name) and not place.draft.later_writes(cls, name)
