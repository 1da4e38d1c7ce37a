"""Comments, docstrings, layout and the length of a function change nothing that the tracer concludes."""

import pytest

from tracing.support import offences, really_traces, write


@pytest.mark.parametrize("docstring", ["Settings", "Network settings, as for Model()"])
def test_another_classs_docstring_does_not_make_a_root_a_part(tmp_path, docstring):
    source = f"""
        class Options:
            "{docstring}"

        class Model(nn.Module):
            def forward(self, x, scale=True):
                if scale:
                    x = x * 2
                return x

        def build():
            return Model()
    """
    path = write(tmp_path, model=source)
    assert offences(path) == [("FX201", "scale")]
    assert not really_traces(path)


@pytest.mark.parametrize(
    ("line", "stops"),
    [
        ("", False),
        ('# MODES["check"] = False', False),
        ("'MODES.update(check=False)'", False),
        ('MODES["check"] = False', True),
        ('MODES[\n    "check"\n] = False', True),
    ],
)
def test_only_code_changes_a_global_table(tmp_path, line, stops):
    source = """
        from modes import MODES

        class Model(nn.Module):
            def forward(self, x: torch.Tensor):
                return x if MODES["check"] else x + len(x)
    """
    path = write(tmp_path, model=source, modes=f'MODES = {{"check": True}}\n{line}\n')
    assert [code for code, _ in offences(path)] == (["FX205"] if stops else [])
    assert really_traces(path) != stops


@pytest.mark.parametrize("statements", [1, 40])
def test_a_decorators_wrapper_is_read_however_long_it_is(tmp_path, statements):
    source = f"""
        def checked(function):
            def wrapper(x):
                {"; ".join(["calls = 0"] * statements)}
                assert x.dim() == 2
                return function(x)
            return wrapper

        @checked
        def double(x):
            return x * 2

        class Model(nn.Module):
            def forward(self, x: torch.Tensor):
                return double(x)
    """
    path = write(tmp_path, model=source)
    assert [code for code, _ in offences(path)] == ["FX202"]
    assert not really_traces(path)


def test_a_wrapper_that_picks_an_argument_by_the_signature_is_not_blamed_for_the_others(tmp_path):
    source = """
        def checked(function):
            def wrapper(*args):
                mode = args[function.__code__.co_varnames.index("mode")]
                if mode not in ("sum", "mean"):
                    raise ValueError(mode)
                return function(*args)
            return wrapper

        @checked
        def pool(x, mode):
            return x.sum(0) if mode == "sum" else x.mean(0)

        class Model(nn.Module):
            def forward(self, x: torch.Tensor):
                return pool(x, "sum")
    """
    path = write(tmp_path, model=source)
    assert offences(path) == []
    assert really_traces(path)


@pytest.mark.parametrize("docstring", ["", '"Subclasses say how."'])
def test_a_docstring_does_not_hide_what_follows_an_abstract_method(tmp_path, docstring):
    source = f"""
        class Model(nn.Module):
            def encode(self, x):
                {docstring}
                message = "override this"
                raise NotImplementedError(message)

            def forward(self, x: torch.Tensor):
                return self.encode(x) / len(x)
    """
    assert [code for code, _ in offences(write(tmp_path, model=source))] == ["FX205"]
