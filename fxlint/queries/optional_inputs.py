"""The tests of a root's optional inputs against None, which a Proxy never is."""

import ast
import re
from functools import partial

from fxlint.knowledge import operations
from fxlint.knowledge.operations import Kind
from fxlint.program.classes import Class, last_name
from fxlint.program.definitions import Value
from fxlint.queries import fidelity
from fxlint.source import syntax
from fxlint.source.project import Filter
from fxlint.source.scope import Scope
from fxlint.source.search import occurrences
from fxlint.trace import flow
from fxlint.trace.record import Frame, Link, Site, Trace
from fxlint.trace.values import Config, Module, Op, Traced, is_none, options

_INPUTS = (Op.INPUT, Op.ARGUMENT)
_NO_CODE_IN_A_CLASS = re.compile(rb"""^\s*(#|>>>)|^class [^:]*$|["'`]$""")


def none_tests(trace: Trace) -> dict[str, Site]:
    """For each optional argument of the root, the first test for None that matters, in the root or below it.

    The test may lie in another trace, so its site comes without conditions or values.
    """
    found: dict[str, Site] = {}
    for argument, site in trace.derived(_tested).items():
        name = argument if isinstance(argument, str) else argument.name
        # An attribute may hold a required input or None, and is then tested as an optional one would be.
        if name in _optional_settings(trace) or (
            isinstance(argument, Traced) and argument.hint and argument.hint.optional
        ):
            found.setdefault(name, site.bare())
    return found


def _tested(trace: Trace) -> dict[Traced | str, Site]:
    """By input, or by name for an argument that is no input of the graph."""
    found: dict[Traced | str, Site] = {}
    settings = _optional_settings(trace) if trace.is_model else set()
    if trace.is_model and not settings and sum(node.op is Op.INPUT for node in trace.all(Traced)) < 2:
        return found
    for node, site in fidelity.expressions(trace, ast.Compare, _compares_with_none):
        for _, value in site.frame.seen.get(node.left, ()):
            argument, test = _optional_input(value), _where_decided(site)
            if argument and argument not in found and _branches_differ(trace, argument, test):
                found[argument] = test
            is_setting = isinstance(value, Config) and value.nullable and site.frame is trace.all(Frame)[0]
            if (
                is_setting
                and isinstance(node.left, ast.Name)
                and node.left.id in settings
                and not fidelity.is_check(site)
            ):
                found.setdefault(node.left.id, site)
    for link in trace.all(Link):
        for stand_in, site in link.callee.derived(_tested).items():
            actual = link.actual.get(stand_in) if isinstance(stand_in, Traced) else None
            for option in options(actual) if actual else ():
                if isinstance(option, Traced) and option.op in _INPUTS:
                    found.setdefault(option, site)
    parts = {part.cls: part for part in trace.parts}
    for call in trace.all(Traced) if parts else ():
        if call.op is Op.FUNCTION and isinstance(call.target, Module) and call.target.cls in parts:
            for parameter, site in parts[call.target.cls].answer(none_tests).items():
                if argument := _optional_input(call.kwargs.get(parameter)):
                    found.setdefault(argument, site)
    return found


def _optional_settings(trace: Trace) -> set[str]:
    """The root's arguments that default to None. Those annotated as numbers are not among the graph's inputs."""
    function = trace.all(Frame)[0].function if trace.all(Frame) else None
    if function is None:
        return set()
    signature = function.node.args
    pairs = [*zip(signature.args[::-1], signature.defaults[::-1], strict=False)]
    return {
        parameter.arg
        for parameter, default in [*pairs, *zip(signature.kwonlyargs, signature.kw_defaults, strict=True)]
        if isinstance(default, ast.Constant) and default.value is None
    }


def _where_decided(site: Site) -> Site:
    """The call of a helper such as `exists(mask)`, in place of the one line inside it."""
    while site.frame.caller and site.frame.function and not site.frame.function.owner:
        body = site.frame.function.node.body
        if isinstance(body, list) and not (len(body) == 1 and isinstance(body[0], ast.Return)):
            break
        site = site.frame.caller
    return site


def _compares_with_none(node: ast.Compare) -> bool:
    other = node.comparators[0]
    return isinstance(node.ops[0], (ast.Is, ast.IsNot)) and isinstance(other, ast.Constant) and other.value is None


def _optional_input(value: Value | None) -> Traced | None:
    alternatives = options(value) if value else []
    inputs = (each for each in alternatives if isinstance(each, Traced) and each.op in _INPUTS)
    return next(inputs, None) if any(map(is_none, alternatives)) else None


def _branches_differ(trace: Trace, argument: Traced, site: Site) -> bool:
    if fidelity.is_check(site):
        return False
    users = trace.derived(fidelity.readers).get(argument, [])
    needs_a_value = any(
        user.target is None
        and user.op not in (Op.OPAQUE, Op.CHOICE)
        and flow.operation(user) not in operations.TAKING_NONE
        for user in users
    )
    # A layer's first argument is a tensor, and None will not do.
    return needs_a_value or (argument.kind is Kind.TENSOR and not argument.hint) or _has_fallback(site)


def _has_fallback(site: Site) -> bool:
    """Whether something else is computed, or put in the argument's place, when it is None."""
    around = fidelity.ancestors(site)[0]
    if not (isinstance(site.node, ast.Compare) and isinstance(around, (ast.If, ast.IfExp))):
        return False
    fallback = around.body if isinstance(site.node.ops[0], ast.Is) else around.orelse
    parts = [node for each in (fallback if isinstance(fallback, list) else [fallback]) for node in syntax.walk(each)]
    return any(flow.traced_in(value for node in parts for value in site.frame.values(node)))


def is_part_of_another_model(trace: Trace) -> bool:
    cls = trace.root.cls
    assert cls
    text = cls.scope.file.text
    is_passed_as_a_setting = f"={cls.name}" in text and re.search(rf"\w={re.escape(cls.name)}[,)]", text)
    if is_passed_as_a_setting or _is_used_in(trace, cls, cls.scope):
        return True
    usage = Filter(partial(_may_use, cls.name.encode()), only_inside=cls.scope.name.partition(".")[0])
    scopes = trace.symbols.project.scopes_mentioning(cls.scope, cls.name, usage=usage)
    return any(_is_used_in(trace, cls, scope) for scope in scopes if scope is not cls.scope)


def _may_use(word: bytes, source: bytes) -> bool:
    """Whether a word may be code inside a class, and not an import, a base, a comment or a name in quotes."""
    places = occurrences(source, word, source.find(b"class "))
    return any(not _NO_CODE_IN_A_CLASS.search(source[source.rfind(b"\n", 0, at) + 1 : at]) for at, _ in places)


def _is_used_in(trace: Trace, cls: Class, scope: Scope) -> bool:
    symbols = trace.symbols
    for other in symbols.classes_in(scope):
        if other is not cls and cls.name in other.text and other.is_module and cls not in other.mro:
            parts = [each for each in other.node.body if cls.name in scope.file.code(each)]
            nodes = (node for part in (*other.node.decorator_list, *parts) for node in syntax.walk(part))
            names = (node for node in nodes if isinstance(node, (ast.Name, ast.Attribute)))
            if any(last_name(node) == cls.name and symbols.resolve(node, scope) in (cls, None) for node in names):
                return True
    return False
