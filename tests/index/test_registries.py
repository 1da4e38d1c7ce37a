"""Which globals are filled after they are made."""

import pytest

from fxlint.program.usage.registries import is_changed_in_place, is_used_on_import
from index.support import Sample


@pytest.mark.parametrize(
    ("code", "is_changed", "is_used"),
    [
        ("# TABLE['a'] = 1\n'''\nTABLE.add(1)\n'''", False, False),
        ("def f(): return TABLE['a'], TABLE.get('b')", False, False),
        ("def f(): (TABLE['a'], b) = 1, 2", True, False),
        ("def f(cls): del cls.TABLE['a']", True, False),
        ("if a:\n    TABLE.add(1)", True, True),
        ("@TABLE.register('a')\ndef f(): pass", False, True),
    ],
)
def test_only_code_changes_a_global(tmp_path, code, is_changed, is_used):
    scope = Sample(tmp_path, {"model.py": f"TABLE = make()\n{code}"}).scope("model.py")
    assert (is_changed_in_place(scope, "TABLE"), is_used_on_import(scope, "TABLE")) == (is_changed, is_used)
