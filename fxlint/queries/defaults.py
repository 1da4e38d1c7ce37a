"""Settings that are off unless a caller turns them on."""

from __future__ import annotations

import ast

from fxlint.program.classes import Class, last_name
from fxlint.program.definitions import Value
from fxlint.source import syntax
from fxlint.trace.record import Site, Trace
from fxlint.trace.values import Config, Const, Module, options


def is_off(trace: Trace, value: Value) -> bool:
    """Whether a value is zero or false, or is a setting that starts so and that its file never turns on."""
    if isinstance(value, Const):
        return not value.value
    if not isinstance(value, Config) or value.holder is None:
        return False
    module, name = value.holder
    if module.cls:
        return _starts_off(module.cls, name)
    return name == "p" and _has_zero_rate(trace, module)


def _has_zero_rate(trace: Trace, layer: Module) -> bool:
    rate = layer.arguments.get(0, "p") if layer.arguments else None
    if rate is not None and all(isinstance(option, Const) for option in options(rate)):
        return all(is_off(trace, option) for option in options(rate))
    call, function = (layer.site.node, layer.site.frame.function) if layer.site else (None, None)
    if not (isinstance(call, ast.Call) and function and function.owner):
        return False
    written = [*call.args, *(keyword.value for keyword in call.keywords if keyword.arg == "p")]
    return bool(written) and _is_off_in(function.owner, function.node, written[0])


def _starts_off(cls: Class, name: str) -> bool:
    for member in cls.mro:
        if initializer := member.own_method("__init__"):
            assigned = [
                statement.value
                for statement in syntax.walk(initializer.node)
                if isinstance(statement, ast.Assign)
                and any(isinstance(target, ast.Attribute) and target.attr == name for target in statement.targets)
            ]
            if assigned:
                return all(_is_off_in(member, initializer.node, value) for value in assigned)
    return False


def _is_off_in(cls: Class, initializer: ast.FunctionDef | ast.Lambda, node: ast.expr) -> bool:
    if isinstance(node, ast.Constant):
        return not node.value
    if not isinstance(node, ast.Name):
        return False
    signature = initializer.args
    positional = [parameter.arg for parameter in signature.posonlyargs + signature.args]
    defaults: dict[str, ast.expr | None] = dict(zip(positional[::-1], signature.defaults[::-1], strict=False))
    defaults |= {p.arg: default for p, default in zip(signature.kwonlyargs, signature.kw_defaults, strict=True)}
    default = defaults.get(node.id)
    if not isinstance(default, ast.Constant) or default.value:
        return False
    for call in _constructions(cls):
        given = dict(zip(positional[1:], call.args, strict=False)) | {k.arg or "": k.value for k in call.keywords}
        if isinstance(passed := given.get(node.id), ast.Constant) and passed.value:
            return False
    return True


def _constructions(cls: Class) -> list[ast.Call]:
    if cls.scope.file.text.count(f"{cls.name}(") < 2:  # the first is the class statement
        return []
    return [n for n in syntax.walk(cls.scope.file.tree) if isinstance(n, ast.Call) and last_name(n) == cls.name]


def is_switched_off(trace: Trace, site: Site) -> bool:
    """Whether the site is reached only when some setting that is off by default is true."""
    for frame in {each.frame for each in site.chain()}:
        settings = (v for node in frame.seen if isinstance(node, ast.Attribute) for v in frame.values(node))
        for setting in {value for value in settings if isinstance(value, Config)}:
            is_true = trace.facts.get((setting, "true"))
            if is_true and not trace.can_happen(site.when, trace.conditions.negate(is_true)) and is_off(trace, setting):
                return True
    return False


def depends_on_mode(trace: Trace, layer: Module) -> bool:
    """Of one of torch's layers."""
    if "Dropout" in layer.type_name:
        return not _has_zero_rate(trace, layer)
    return "BatchNorm" in layer.type_name or layer.type_name == "RReLU" or layer.type_name.startswith("Transformer")
