"""Stops that depend on more than one expression: children, other files, wraps and declared leaves."""

import pytest

from tracing.support import check, offences, really_traces, spanned, write

PARENT = """
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.child = {child}

        def forward(self, x):
            {body}
"""
HALVE = """
    def halve(x):
        return x[: int(x.size(0) / 2)]
"""
WRAPPED = "\n    @torch.fx.wrap" + HALVE
CHECKED = """
    class Checked(nn.Module):
        def forward(self, x):
            assert x.dim() == 2
            return x
"""
PAIR = """
    class Pair(nn.Module):
        def forward(self, x):
            return x.relu(), x.tanh()
"""
TRIM = """
    class Trim(nn.Module):
        def forward(self, x, rows: int = 2):
            return x[: min(rows, 3)]
"""
COUNT = """
    class Count(nn.Module):
        def forward(self, parts):
            return len(parts)
"""
APPLY = """
    class Apply(nn.Module):
        def __init__(self, function):
            super().__init__()
            self.function = function

        def forward(self, x, **options):
            return self.function(x, **options)
"""
FUNCTION = """
    class Mean(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.sum(0) / len(x)
"""
OVERRIDABLE = """
    def mean(x):
        if torch.overrides.has_torch_function_unary(x):
            return torch.overrides.handle_torch_function(mean, (x,), x)
        return x.sum(0) / len(x)
"""
OPTIONAL = """
    import importlib

    numbers = importlib.import_module("numpy")
"""
VARIED = """
    class Varied(nn.Module):
        def forward(self, x):
            parts = [x] if isinstance(x, torch.Tensor) else x
            return torch.cat([part.relu() for part in parts])
"""
NORM = "\n    class Norm(nn.BatchNorm1d):\n        {}\n"
RESULT = "\n    {}\n    class Result:\n        def __init__(self, value):\n            self.value = value\n"

CASES = {
    "helper in another file": (HALVE, "None", "return halve(x)", [("FX206", "int(x.size(0) / 2)")]),
    "helper given a constant": (HALVE, "None", "return x + halve(torch.ones(8, 6))", []),
    "wrap lost on import": (WRAPPED, "None", "return halve(x)", [("FX217", "halve(x)")]),
    "wrap kept by the module": (WRAPPED, "None", "return parts.halve(x)", []),
    "child in another file": (CHECKED, "Checked()", "return self.child(x)", [("FX202", "x.dim() == 2")]),
    "child that is never called": (CHECKED, "Checked()", "return x", []),
    "child in a container": (CHECKED, "nn.Sequential(Checked())", "return self.child(x)", [("FX202", "x.dim() == 2")]),
    "tuple from a child": (PAIR, "Pair()", "return sum(self.child(x))", []),
    "tensor from a child": (PAIR, "Pair()", "return len(self.child(x)[0])", [("FX205", "len(self.child(x)[0])")]),
    "setting left alone": (TRIM, "Trim()", "return self.child(x)", []),
    "setting given a size": (TRIM, "Trim()", "return self.child(x, x.size(0))", [("FX201", "min(rows, 3)")]),
    "child given a list": (COUNT, "Count()", "return x * self.child([x, x])", []),
    "child given a tensor": (COUNT, "Count()", "return x * self.child(x.relu())", [("FX205", "len(parts)")]),
    "child given a lambda": (
        APPLY,
        "Apply(lambda t: t / len(t))",
        "return self.child(x.relu())",
        [("FX205", "len(t)")],
    ),
    "keywords through a child": (APPLY, "Apply(torch.softmax)", "return self.child(x, dim=1)", []),
    "custom function": (FUNCTION, "None", "return Mean.apply(x)", [("FX205", "len(x)")]),
    "function that hands itself over": (OVERRIDABLE, "None", "return mean(x)", []),
    "optional import": (OPTIONAL, "None", "return numbers.sqrt(x.size(0))", [("FX208", "numbers.sqrt(x.size(0))")]),
    "child that takes a tensor or a list": (VARIED, "Varied()", "return self.child([x, x])", []),
    "guarded operand": ("", "None", "return x if x is not None and x.dim() > 1 else -x", [("FX201", "x.dim() > 1")]),
    "norm subclass": (NORM.format("pass"), "Norm(6)", "return self.child(x)", [("FX215", "nn.BatchNorm1d")]),
    "norm subclass of any rank": (
        NORM.format("def _check_input_dim(self, x): pass"),
        "Norm(6)",
        "return self.child(x)",
        [],
    ),
    "plain object returned": (RESULT.format(""), "None", "return [Result(x)]", [("FX216", "Result(x)")]),
    "plain object inside": (RESULT.format(""), "None", "return Result(x).value", []),
}


def parent(child="None", body="return x", imports="import parts\n    from parts import *"):
    return f"\n    {imports}\n" + PARENT.format(child=child, body=body)


@pytest.mark.parametrize("name", CASES)
def test_fxlint_agrees_with_torch_fx(tmp_path, name):
    parts, child, body, expected = CASES[name]
    path = write(tmp_path, parts=parts, model=parent(child, body))
    assert offences(path) == expected
    assert really_traces(path) == (not expected)


def test_a_finding_names_the_value_and_the_call_that_leads_there(tmp_path):
    (finding,) = check(write(tmp_path, parts=HALVE, model=parent(body="return halve(x) + halve(x)")))
    assert finding.message == "Tracing stops: `int` needs a real number, and `x.size(0) / 2` is traced"
    assert [(note.span.path.name, spanned(note.span)) for note in finding.notes] == [("model.py", "halve(x)")]


def test_an_einops_layer_is_reported_where_it_is_built(tmp_path):
    imports = "from einops.layers.torch import Rearrange"
    path = write(tmp_path, model=parent("nn.Sequential(Rearrange('a b -> b a'))", "return self.child(x)", imports))
    assert offences(path) == [("FX208", "Rearrange('a b -> b a')")]
    assert offences(path, leaf_names=("Rearrange",)) == []
    pytest.importorskip("einops")
    assert not really_traces(path)


def test_a_wrap_on_a_method_stops_every_trace(tmp_path):
    path = write(tmp_path, model=parent(imports="") + "\n    torch.fx.wrap(Model.forward)\n")
    assert offences(path) == [("FX218", "torch.fx.wrap(Model.forward)")]
    assert not really_traces(path)


def test_the_keywords_of_a_whole_model_are_one_proxy(tmp_path):
    source = parent("nn.ReLU()", "return self.child(x, **more)", "").replace("(self, x)", "(self, x, **more)")
    assert offences(write(tmp_path, model=source)) == []
    path = write(tmp_path, model=source + "\n    model = Model()\n")
    assert offences(path) == [("FX204", "more")]
    assert not really_traces(path)


def test_a_type_check_is_blamed_for_an_error_in_another_function(tmp_path):
    parts = """
    def flip_picture(picture):
        if not isinstance(picture, bytes):
            raise TypeError
        return picture[::-1]

    def flip(x):
        return x.flip(0) if isinstance(x, torch.Tensor) else flip_picture(x)
    """
    path = write(tmp_path, parts=parts, model=parent(body="return flip(x)"))
    assert offences(path) == [("FX209", "isinstance(x, torch.Tensor)")]
    assert not really_traces(path)


@pytest.mark.parametrize(
    "body", ["return [p for p in x.parameters()]", "return [part.relu() for part in x]", "return len(x.history())"]
)
def test_an_argument_that_may_be_a_real_object_is_left_alone(tmp_path, body):
    assert offences(write(tmp_path, model=parent(body=body, imports=""))) == []


@pytest.mark.parametrize(
    ("declaration", "options"),
    [
        ("@register_notrace_function", {}),
        ("@keep_whole", {"leaf_decorators": ("keep_*",)}),
        ("", {"leaf_names": ("parts.halve", "Checked")}),
    ],
)
def test_declared_leaves_are_not_entered(tmp_path, declaration, options):
    parts = f"\n    {declaration}{HALVE}\n    {declaration}{CHECKED}"
    path = write(tmp_path, parts=parts, model=parent("Checked()", "return self.child(halve(x))"))
    assert offences(path, **options) == offences(tmp_path / "parts.py", **options) == []
    assert [code for code, _ in offences(path, leaf_decorators=())] == ["FX206", "FX202"]


def test_the_pipeline_enters_only_what_holds_a_lookup(tmp_path):
    source = """
    from torchrec import EmbeddingBagCollection
    from parts import Checked

    class Model(nn.Module):
        def __init__(self, bags: EmbeddingBagCollection):
            super().__init__()
            self.bags = bags
            self.child = Checked()

        def forward(self, batch):
            pooled = self.child(self.bags(batch.ids).values())
            return pooled / len(pooled)
    """
    path = write(tmp_path, parts=CHECKED, model=source)
    assert offences(path) == [("FX205", "len(pooled)")]
    assert offences(path, tracer="fx") == [("FX205", "len(pooled)"), ("FX202", "x.dim() == 2")]


def test_a_registry_that_decorators_fill_is_not_taken_for_empty(tmp_path):
    source = """
    class Registry:
        def __init__(self):
            self.makers = {}

        def add(self, maker):
            self.makers[maker.__name__] = maker

        def __getitem__(self, name):
            if name not in self.makers:
                raise KeyError(name)
            return self.makers[name]

    LAYERS = Registry()

    @LAYERS.add
    def dense():
        return nn.Linear(6, 6)

    class Model(nn.Module):
        def __init__(self, is_dense=True):
            super().__init__()
            self.is_dense, self.layer = is_dense, LAYERS["dense"]() if is_dense else nn.ReLU()

        def forward(self, x: torch.Tensor):
            return self.layer(x) / len(x) if self.is_dense else x
    """
    path = write(tmp_path, model=source)
    assert not really_traces(path) and offences(path) == [("FX205", "len(x)")]


def test_a_module_of_unknown_class_may_have_children(tmp_path):
    source = """
        class Taps(nn.Module):
            def __init__(self, body: nn.Module):
                super().__init__()
                self.layers = nn.ModuleList(body.children())

            def forward(self, x: torch.Tensor):
                for layer in self.layers:
                    x = layer(x / len(x))
                return x
    """
    assert offences(write(tmp_path, model=source)) == [("FX205", "len(x)")]


def test_a_list_that_is_filled_with_proxies_is_never_joined_into_a_real_tensor(tmp_path):
    source = """
    class Model(nn.Module):
        def __init__(self, wanted=(1, 0, 1)):
            super().__init__()
            self.wanted = wanted

        def forward(self, x: torch.Tensor):
            pieces = []
            for each in self.wanted:
                if each:
                    pieces.append(x.relu())
            return torch.cat(pieces)[: x.size(0)]
    """
    path = write(tmp_path, model=source)
    assert really_traces(path) and offences(path) == []
