"""Replaces a functional dropout that is passed `self.training` with a dropout layer."""

import ast
from collections.abc import Iterator

from fxlint.findings import Declined, Fix
from fxlint.knowledge import torch_layers
from fxlint.program import dataflow
from fxlint.program.classes import Class, last_name
from fxlint.rewrite import constructors
from fxlint.rewrite.changes import Code, Part
from fxlint.rewrite.draft import snake_case
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.trace.record import LibraryCall, Trace
from fxlint.trace.values import Config, Const, Module


def dropout_layer(trace: Trace, call: LibraryCall, flag: ast.Attribute) -> Fix:
    """`flag` is the `self.training` that the call is passed."""
    node, frame = call.site.node, call.site.frame
    method = frame.function
    assert isinstance(node, ast.Call)
    if not (method and method.owner and isinstance(frame.owner, Module)):
        raise Declined("the call is not directly in a method of a module")
    cls, place = method.owner, Place(trace, call.site)
    written = dict(zip(torch_layers.DROPOUT_PARAMETERS, node.args, strict=False))
    written |= {"training" if k.arg == "train" else k.arg or "**": k.value for k in node.keywords}
    if "**" in written or "input" not in written or any(isinstance(each, ast.Starred) for each in node.args):
        raise Declined("its arguments are unpacked")
    if written.get("training") is not flag or not place.is_self(flag.value):
        raise Declined("the flag is not the module's own")

    draft = place.draft
    constructors.check_new_child(draft, cls, [trace])
    constructors.check_runs_first(draft, method, [trace])
    _check_mode_is_inherited(place, cls)
    settings = {name: written[name] for name in ("p", "inplace") if name in written}
    for setting in settings.values():
        _check_fixed_at_construction(place, cls, setting)
    draft.risks.append("code that looks for dropout layers, or that sets `training` on this module alone, is affected")

    layer = torch_layers.OF_DROPOUT_FUNCTION[call.name]
    if not cls.is_module:
        raise Declined(f"`{cls.name}` has no constructor that could build the layer")
    name = draft.attribute_name(cls, list(_names(written["input"], layer)))
    constructor = draft.imported(cls.scope, f"torch.nn.{layer}", constructors.constructor_of(cls))
    arguments = ", ".join(f"${index}" if key == "p" else f"inplace=${index}" for index, key in enumerate(settings))

    def statement(own: str) -> Part:
        return Code(f"{own}.{name} = {constructor}({arguments})", *(place.as_of(own, s) for s in settings.values()))

    constructors.append_to_init(draft, cls, statement)
    place.replace(node, Code(f"$0.{name}($1)", flag.value, written["input"]))
    return draft.fix(f"Use an `nn.{layer}` layer, `{last_name(flag.value)}.{name}`")


def _check_mode_is_inherited(place: Place, cls: Class) -> None:
    """A new layer starts in training mode, and leaves it only through `train()` and `eval()`."""
    setters = [each.method[0].name for each in place.draft.writes(cls, "training") if each.method and each.name]
    for member in place.draft.symbols.family(cls):
        initializer = member.own_method("__init__")
        calls = (node for node in syntax.walk(initializer.node) if isinstance(node, ast.Call)) if initializer else ()
        setters += [member.name for call in calls if ast.unparse(call.func) in ("self.eval", "self.train")]
    if setters:
        raise Declined(f"`{setters[0]}` sets its own mode, which a new layer would not follow")


def _names(argument: ast.expr, layer: str) -> Iterator[str]:
    if isinstance(argument, ast.Name) and len(argument.id) > 1:
        yield f"{argument.id.strip('_')}_dropout"
    yield snake_case(layer)
    yield "dropout_layer"


def _check_fixed_at_construction(place: Place, cls: Class, setting: ast.expr) -> None:
    """The layer takes its settings once, at the end of `__init__`, where the call read them at every step."""
    site, code, values = place.site, syntax.quoted(setting), place.site.frame.values(setting)
    if isinstance(setting, ast.Constant):
        return
    if isinstance(setting, ast.Name):
        variables = dataflow.visible_locals(place.file, setting) | dataflow.scope_names(
            constructors.constructor_of(cls)
        )
        if setting.id in variables or not all(isinstance(value, Const) for value in values):
            raise Declined(f"{code} is not known in `__init__`")
        return
    if not (isinstance(setting, ast.Attribute) and place.is_self(setting.value)):
        raise Declined(f"{code} may change from call to call")
    writes = place.draft.later_writes(cls, setting.attr)
    if writes or any(isinstance(value, Config) and value.volatile for value in values):
        raise Declined(
            f"{code} is changed after `{cls.name}.__init__`" + "".join(f", at {w.place}" for w in writes[:1])
        )
    is_shared = any(setting.attr in member.bindings for member in place.draft.symbols.family(cls))
    if is_shared or not constructors.is_always_set(cls, setting.attr):
        raise Declined(f"`{cls.name}.__init__` does not always set {code}")
    if site.frame.caller is None or site.frame.caller.when != site.when:
        # nn.Dropout checks its rate when it is built, where a guard may have kept the call from seeing None.
        is_guarded = any(isinstance(each, (ast.If, ast.IfExp)) for each in place.ancestors(setting))
        reads = (read for read in syntax.walk(place.function.node) if isinstance(read, ast.Attribute))
        is_tested = any(r.attr == setting.attr and syntax.end(r) <= syntax.start(site.node) for r in reads)
        is_number = all(isinstance(v, Const) or (isinstance(v, Config) and v.plain and not v.nullable) for v in values)
        if not is_number and (is_guarded or is_tested):
            raise Declined(f"{code} may not be a rate when the call is skipped")
