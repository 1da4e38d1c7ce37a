"""Settings that are off unless a caller turns them on."""

from __future__ import annotations

import ast

from fxlint.program.binding import bind_call, parameters_by_name
from fxlint.program.classes import Class
from fxlint.program.definitions import Value
from fxlint.program.roles import constructions
from fxlint.source import syntax
from fxlint.trace.record import Site, Trace
from fxlint.trace.values import Config, Const, Module, options


def is_off(trace: Trace, value: Value) -> bool:
    """Whether a value is zero or false, or is a setting that starts so and that the project never turns on."""
    if isinstance(value, Const):
        return not value.value
    if not isinstance(value, Config) or value.holder is None:
        return False
    module, name = value.holder
    if module.cls:
        return _starts_off(trace, module.cls, name)
    return name == "p" and _has_zero_rate(trace, module)


def _has_zero_rate(trace: Trace, layer: Module) -> bool:
    rate = layer.arguments.get(0, "p") if layer.arguments else None
    if rate is not None and all(isinstance(option, Const) for option in options(rate)):
        return all(is_off(trace, option) for option in options(rate))
    call, function = (layer.site.node, layer.site.frame.function) if layer.site else (None, None)
    if not (isinstance(call, ast.Call) and function and function.owner):
        return False
    written = [*call.args, *(keyword.value for keyword in call.keywords if keyword.arg == "p")]
    return bool(written) and _is_off_in(trace, function.owner, function.node, written[0])


def _starts_off(trace: Trace, cls: Class, name: str) -> bool:
    for member in cls.mro:
        if initializer := member.own_method("__init__"):
            assigned = [
                statement.value
                for statement in syntax.walk(initializer.node)
                if isinstance(statement, ast.Assign)
                and any(isinstance(target, ast.Attribute) and target.attr == name for target in statement.targets)
            ]
            if assigned:
                return all(_is_off_in(trace, member, initializer.node, value) for value in assigned)
    return False


def _is_off_in(trace: Trace, cls: Class, initializer: ast.FunctionDef | ast.Lambda, node: ast.expr) -> bool:
    if isinstance(node, ast.Constant):
        return not node.value
    if not isinstance(node, ast.Name):
        return False
    parameter = parameters_by_name(initializer.args).get(node.id)
    if not (parameter and isinstance(parameter.default, ast.Constant)) or parameter.default.value:
        return False
    for _, call in constructions(trace.symbols, cls):
        passed = bind_call(initializer.args, call, skipped=1).given.get(node.id)
        if isinstance(passed, ast.Constant) and passed.value:
            return False
    return True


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
