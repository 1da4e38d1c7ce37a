"""Which variables are read does not depend on how statements are put on lines."""

import pytest

from fxlint.program.dataflow import reads_after
from index.support import Sample


@pytest.mark.parametrize("separator", ["\n    ", "; "])
def test_an_earlier_closure_reads_what_a_statement_binds(tmp_path, separator):
    body = separator.join(["get = lambda: x", "x = 1", "return get()"])
    file = Sample(tmp_path, {"model.py": f"def f():\n    {body}"}).scope("model.py").file
    assert [name.id for name in reads_after(file, file.tree.body[0].body[1])] == ["get", "x"]
