"""Arguments go to the parameters that Python gives them to."""

import ast
from itertools import combinations, product

import pytest

from fxlint.program.binding import bind, bind_call

SIGNATURES = ["", "a, b=0", "a, /, b=0, *, c", "a=0, /, *rest, c=0, **more", "a, b, **more", "*rest, a"]


def signature_of(parameters):
    return ast.parse(f"lambda {parameters}: 0").body[0].value.args


@pytest.mark.parametrize("parameters", SIGNATURES)
def test_binding_agrees_with_python(parameters):
    function, signature = eval(f"lambda {parameters}: locals()"), signature_of(parameters)
    for count, names in product(range(4), (each for size in range(4) for each in combinations("abcd", size))):
        positional, keywords = list(range(1, count + 1)), {name: name for name in names}
        bound = bind(signature, positional, keywords)
        try:
            expected = function(*positional, **keywords)
        except TypeError:
            is_given_twice = any(each.arg in bound.extra_keywords for each in signature.args)
            is_left_over = (bound.extra and not signature.vararg) or (bound.extra_keywords and not signature.kwarg)
            assert is_given_twice or is_left_over or any(each.default is None for each in bound.missing)
            continue
        assert (tuple(bound.extra), bound.extra_keywords) == (expected.pop("rest", ()), expected.pop("more", {}))
        assert bound.given | {each.node.arg: each.default.value for each in bound.missing} == expected


@pytest.mark.parametrize(
    ("call", "given", "extra"),
    [
        ("f(x, c=y)", {"a": "x", "c": "y"}, []),
        ("f(x, *y, z)", {"a": "x"}, ["*y", "z"]),
        ("f(b=x, **y)", {"b": "x"}, ["y"]),
    ],
)
def test_unpacked_arguments_have_no_known_position(call, given, extra):
    bound = bind_call(signature_of("self, a, b, c"), ast.parse(call).body[0].value, skipped=1)
    assert {name: ast.unparse(value) for name, value in bound.given.items()} == given
    assert list(map(ast.unparse, bound.extra)) == extra
