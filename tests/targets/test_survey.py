"""The search for the files that hand models to tracers goes by their code, and stays near those that really do."""

import pytest

from fxlint.source.files import Files
from fxlint.targets import survey

HELPER = "import torch.fx as fx\n\n\ndef helper(x):\n    return {}\n"
TRACING = HELPER.format("fx.Tracer().trace(x)")


def tracing_files(root, sources):
    for name, source in sources.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(source)
    return {path.relative_to(root).as_posix() for path in survey.tracing_files(Files(), root)}


def test_the_tracer_of_another_library_is_none(tmp_path):
    util = HELPER.format('isinstance(x, getattr(jax, "core").Tracer)')
    assert tracing_files(tmp_path, {"util.py": util, "user.py": "from util import helper\nhelper(1)\n"}) == set()


@pytest.mark.parametrize("count", [3, 30])
def test_a_wrapper_is_followed_to_its_users_however_large_they_are(tmp_path, count):
    users = {f"user{n}.py": "from util import helper\nhelper(1)\n#" + " " * 100_000 for n in range(count)}
    assert tracing_files(tmp_path, {"util.py": TRACING, **users}) == {"util.py", *users}


@pytest.mark.parametrize(
    ("package", "user"),
    [
        ("from .util import *", "from tools import helper\nhelper(1)"),
        ("from .util import helper as trace", "import tools\ntools.trace(1)"),
        ("from torch.fx import symbolic_trace as capture", "from tools import capture as run\nrun(1)"),
    ],
)
def test_a_name_is_followed_through_the_package_that_offers_it(tmp_path, package, user):
    sources = {"tools/util.py": TRACING, "tools/__init__.py": package, "user.py": user}
    assert tracing_files(tmp_path, sources) == {"tools/util.py", "user.py"}


def test_a_name_is_followed_through_a_module_that_never_spells_it(tmp_path):
    sources = {"util.py": TRACING, "common.py": "from util import *", "user.py": "from common import helper\nhelper(1)"}
    assert tracing_files(tmp_path, sources) == {"util.py", "user.py"}


def test_prose_makes_no_entry(tmp_path):
    prose = '"""\nfrom util import helper\nhelper(1)\n"""\n# torch.fx.symbolic_trace(net)\n'
    assert tracing_files(tmp_path, {"util.py": TRACING, "notes.py": prose}) == {"util.py"}
