"""Replaces a functional dropout that is passed `self.training` with a dropout layer."""

import ast
import re
from collections.abc import Iterator

from fxlint.findings import Declined, Fix
from fxlint.knowledge import torch_layers
from fxlint.program.classes import Class, self_name
from fxlint.queries import fidelity
from fxlint.rewrite import constructors, text
from fxlint.rewrite.draft import Draft, snake_case
from fxlint.source import syntax
from fxlint.source.project import Filter
from fxlint.trace.record import LibraryCall, Trace
from fxlint.trace.values import Config, Const, Module

_SETS_MODE = re.compile(r"\bself\.(eval|train)\(")
_WRITES_FLAG = re.compile(r"\.training *=(?!=)")


def dropout_layer(trace: Trace, call: LibraryCall, flag: ast.Attribute) -> Fix:
    """`flag` is the `self.training` that the call is passed."""
    node, frame = call.site.node, call.site.frame
    file, method = frame.scope.file, frame.function
    assert isinstance(node, ast.Call)
    if not (method and method.owner and isinstance(frame.owner, Module)):
        raise Declined("the call is not directly in a method of a module")
    cls, this = method.owner, self_name(method.node)
    written = dict(zip(torch_layers.DROPOUT_PARAMETERS, node.args, strict=False))
    written |= {"training" if k.arg == "train" else k.arg or "**": k.value for k in node.keywords}
    if "**" in written or "input" not in written or any(isinstance(each, ast.Starred) for each in node.args):
        raise Declined("its arguments are unpacked")
    if written.get("training") is not flag or not _is_name(flag.value, this):
        raise Declined("the flag is not the module's own")
    if text.has_comment(file, node):
        raise Declined("the call holds a comment")

    draft = Draft(trace.symbols)
    constructors.check_new_child(draft, cls, [trace])
    constructors.check_runs_first(draft, method, [trace])
    family = constructors.family(draft, cls)
    _check_mode_is_inherited(family)
    settings = [written[name] for name in ("p", "inplace") if name in written]
    for setting in settings:
        _check_fixed_at_construction(draft, call, setting, family)
    draft.risks.append("code that looks for dropout layers, or that sets `training` on this module alone, is affected")

    layer = torch_layers.OF_DROPOUT_FUNCTION[call.name]
    name = draft.attribute_name(family, list(_names(file.code(written["input"]), layer)))
    if "p" not in written and "inplace" in written:
        arguments = f"inplace={file.code(written['inplace'])}"
    else:
        arguments = ", ".join(("" if s is written["p"] else "inplace=") + file.code(s) for s in settings)
    initializer = cls.own_method("__init__")
    if not cls.is_module or (initializer and self_name(initializer.node) != this) or not this:
        raise Declined(f"`{cls.name}` has no constructor that could build the layer")
    constructor = draft.imported(cls.scope, f"torch.nn.{layer}", cls.node)
    constructors.append_to_init(draft, cls, lambda _: [f"{this}.{name} = {constructor}({arguments})"])
    # The argument stays in place, so that a call nested in it can be rewritten too.
    whole, kept = file.span(node), file.span(written["input"])
    draft.edits.append(text.replace(file, node, f"{this}.{name}(")._replace(span=whole._replace(end=kept.start)))
    draft.edits.append(text.replace(file, node, ")")._replace(span=whole._replace(start=kept.end)))
    return draft.fix(f"Use an `nn.{layer}` layer, `{this}.{name}`")


def _check_mode_is_inherited(family: list[Class]) -> None:
    """A new layer starts in training mode, and leaves it only through `train()` and `eval()`."""
    for member in family:
        initializer = member.own_method("__init__")
        starts_otherwise = initializer and _SETS_MODE.search(member.scope.file.code(initializer.node))
        if starts_otherwise or _WRITES_FLAG.search(member.text):
            raise Declined(f"`{member.name}` sets its own mode, which a new layer would not follow")


def _names(argument: str, layer: str) -> Iterator[str]:
    if argument.isidentifier() and len(argument) > 1:
        yield f"{argument.strip('_')}_dropout"
    yield snake_case(layer)
    yield "dropout_layer"


def _is_name(node: ast.expr, name: str | None) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def _check_fixed_at_construction(draft: Draft, call: LibraryCall, setting: ast.expr, family: list[Class]) -> None:
    """The layer takes its settings once, at the end of `__init__`, where the call read them at every step."""
    frame = call.site.frame
    assert frame.function and frame.function.owner
    cls, this, code = frame.function.owner, self_name(frame.function.node), frame.scope.file.code(setting)
    if isinstance(setting, ast.Constant):
        return
    if isinstance(setting, ast.Name):
        scopes = [frame.function, cls.own_method("__init__")]
        is_local = any(setting.id in _local_names(each.node) for each in scopes if each)
        if is_local or not all(isinstance(value, Const) for value in frame.values(setting)):
            raise Declined(f"`{code}` is not known in `__init__`")
        return
    if not (isinstance(setting, ast.Attribute) and _is_name(setting.value, this)):
        raise Declined(f"`{code}` may change from call to call")
    writes = {member: list(_writes(member, setting.attr)) for member in family}
    initializers = [(member, method) for member in cls.mro if (method := member.own_method("__init__"))]
    early = [w for member, method in initializers for w in writes[member] if syntax.encloses(method.node, w)]
    certain = [w for w in early if _is_unconditional(family, w)]
    if any(isinstance(value, Config) and value.volatile for value in frame.values(setting)) or any(
        write not in early for found in writes.values() for write in found
    ):
        raise Declined(f"`{code}` is changed after `{cls.name}.__init__`")
    if not certain or any(setting.attr in member.bindings for member in family):
        raise Declined(f"`{cls.name}.__init__` does not always set `{code}`")
    set_from_outside = re.compile(rf"\.{setting.attr}(?<!\bself\.{setting.attr}) *[-+*/]?=(?!=)")
    for scope in draft.symbols.project.scopes_mentioning(
        cls.scope, setting.attr, usage=Filter(re.compile(set_from_outside.pattern.encode()).search)
    ):
        if outside := set_from_outside.search(scope.file.text):
            row = scope.file.text.count("\n", 0, outside.start()) + 1
            raise Declined(f"`{setting.attr}` is also set at line {row} of `{scope.name}`")
    if not _is_always_reached(call):
        # nn.Dropout checks its rate when it is built, where a guard may have kept the call from seeing None.
        guards = [a.test for a in syntax.ancestors(frame.scope.file, setting) if isinstance(a, (ast.If, ast.IfExp))]
        reads = (read for read in syntax.walk(frame.function.node) if isinstance(read, ast.Attribute))
        tested = any(r.attr == setting.attr and fidelity.end(r) <= fidelity.start(call.site.node) for r in reads)
        values = frame.values(setting)
        is_number = all(isinstance(v, Const) or (isinstance(v, Config) and v.plain and not v.nullable) for v in values)
        if not is_number and (guards or tested):
            raise Declined(f"`{code}` may not be a rate when the call is skipped")


def _is_always_reached(call: LibraryCall) -> bool:
    caller = call.site.frame.caller
    return caller is not None and caller.when == call.site.when


def _is_unconditional(family: list[Class], write: ast.Attribute) -> bool:
    for member in family:
        initializer = member.own_method("__init__")
        if initializer and isinstance(initializer.node, ast.FunctionDef):
            plain = [s for s in initializer.node.body if isinstance(s, (ast.Assign, ast.AnnAssign))]
            if any(write in syntax.walk(statement) for statement in plain):
                return True
    return False


def _writes(cls: Class, name: str) -> Iterator[ast.Attribute]:
    for each in syntax.walk(cls.node) if f".{name}" in cls.text else ():
        if isinstance(each, ast.Attribute) and each.attr == name and not isinstance(each.ctx, ast.Load):
            yield each


def _local_names(function: ast.FunctionDef | ast.Lambda) -> set[str]:
    parameters = {each.arg for each in syntax.walk(function.args) if isinstance(each, ast.arg)}
    return parameters | {name.id for name in syntax.names_in(function, ast.Store)}
