"""What a child's own trace leaves open is settled by the parent that it matters to."""

import pytest

from tracing.support import offences, really_traces, write

PARENT = """
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.child = Child({setting})

        def forward(self, x):
            {body}
"""
ROWS_OR_TWO = """
    class Child(nn.Module):
        def __init__(self, measures):
            super().__init__()
            self.measures = measures

        def forward(self, x):
            return x.relu(), (x.size(0) if self.measures else 2)
"""
COUNTING = """
    class Child(nn.Module):
        def forward(self, parts):
            return parts[0] / len(parts)
"""
OUTPUTS = """
    from dataclasses import dataclass

    class Base:
        def __init__(self, *args, **kwargs):
            pass

    @dataclass
    class Output(Base):
        scores: object = None

    class Model(nn.Module):
        def forward(self, x):
            return x / len(Output(scores=x.relu()).scores)
"""


@pytest.mark.parametrize(
    ("setting", "body", "expected"),
    [
        (True, "y, count = self.child(x); return y * len(range(count))", [("FX206", "range(count)")]),
        (False, "y, count = self.child(x); return y * len(range(count))", []),
        (True, "y, count = self.child(x); return y, count", []),
    ],
)
def test_a_result_that_is_a_proxy_under_one_setting(tmp_path, setting, body, expected):
    path = write(tmp_path, model=ROWS_OR_TWO + PARENT.format(setting=setting, body=body))
    assert offences(path) == expected
    assert really_traces(path) == (not expected)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return self.child(x.relu())", [("FX205", "len(parts)")]),
        ("return self.child(x) + x.relu()", [("FX205", "len(parts)")]),
        ("return self.child([x, x.relu()])", []),
    ],
)
def test_an_input_that_only_the_parent_shows_to_be_a_tensor(tmp_path, body, expected):
    path = write(tmp_path, model=COUNTING + PARENT.format(setting="", body=body))
    assert offences(path) == expected
    assert really_traces(path) == (not expected)


def test_the_constructor_of_a_dataclass_replaces_the_one_that_it_inherits(tmp_path):
    path = write(tmp_path, model=OUTPUTS)
    assert offences(path) == [("FX205", "len(Output(scores=x.relu()).scores)")]
    assert not really_traces(path)
