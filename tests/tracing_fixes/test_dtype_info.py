"""`finfo` and `iinfo` misread a Proxy, so whether the real tracer raises varies from run to run."""

import pytest

import fxlint
from tracing_fixes.harness import assert_right_after_fix, load, model, torch


@pytest.mark.parametrize(
    ("function", "dtype"), [("finfo", "x.dtype"), ("finfo", "self.fc.weight.dtype"), ("iinfo", "x.byte().dtype")]
)
def test_a_traced_dtype_is_reported_and_repaired(tmp_path, function, dtype):
    source = model(f"return self.fc(x).masked_fill(x > 1, torch.{function}({dtype}).max)")
    assert [finding.code for finding in fxlint.check_source(source)] == ["FX214"]
    assert_right_after_fix(source, tmp_path, safe=True)

    only_the_dtype = torch.fx.symbolic_trace(load(model(f"return {dtype}"), tmp_path))
    (output,) = (node for node in only_the_dtype.graph.nodes if node.op == "output")
    assert isinstance(output.args[0], torch.fx.Node)
