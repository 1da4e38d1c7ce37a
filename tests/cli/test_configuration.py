import re

import pytest

from cli.models import BASE, CHILD_LOOP, SUBCLASS, WRAPPED
from cli.project import REPOSITORY
from fxlint.config import load_settings
from fxlint.config.keys import READERS
from fxlint.config.patterns import Patterns
from fxlint.options import AnalysisOptions

BOTH = ["loop.py:FX103", "model.py:FX101"]


@pytest.mark.parametrize(
    ("config", "args", "expected"),
    [
        ("", [], BOTH),
        ('select = ["FX101"]', [], BOTH[1:]),
        ('ignore = ["wrapped-postproc"]', [], BOTH[:1]),
        ('select = ["FX101"]\nignore = ["FX1"]', [], BOTH[1:]),
        ('select = ["ALL"]\nignore = ["FX101"]', [], BOTH[:1]),
        ('select = ["FX101"]', ["--extend-select", "FX103"], BOTH),
        ('ignore = ["FX101"]', ["--select", "FX1"], BOTH),
        ("", ["--ignore", "FX101,FX103"], []),
        ('per-file-ignores = { "mod*.py" = ["FX1"] }', [], BOTH[:1]),
        ('per-file-ignores = { "!mod*.py" = ["FX1"] }', [], BOTH[1:]),
        ("", ["--per-file-ignores", "loop.py:FX103"], BOTH[1:]),
        ('ignore = ["FX1"]', ["--isolated"], BOTH),
        ('tracer = "fx"', [], BOTH[:1]),
        ('tracer = "fx"', ["--tracer", "auto"], BOTH),
    ],
)
def test_selection(project, config, args, expected):
    project.write("loop.py", CHILD_LOOP)
    project.write("model.py", WRAPPED)
    project.configure(config)
    assert project.found(*args) == expected


def test_a_narrow_selection_still_reports_what_could_not_be_checked(project):
    project.write("broken.py", "def f(:\n")
    assert project.found("--select", "FX101") == ["broken.py:FX001"]
    assert project.found("--ignore", "FX001") == []


def test_the_nearest_file_wins_without_merging(project):
    project.configure('ignore = ["FX101"]')
    for folder in ("own", "inherits", "both"):
        project.write(f"{folder}/model.py", WRAPPED)
    project.write("own/fxlint.toml", "")
    project.write("inherits/pyproject.toml", '[project]\nname = "uses-fxlint"')
    project.write("both/pyproject.toml", "[tool.fxlint]")
    project.write("both/fxlint.toml", 'ignore = ["FX1"]')
    assert project.found() == ["own/model.py:FX101"]
    assert project.found(cwd="inherits") == []
    assert len(project.found("--config", "own/fxlint.toml")) == 3


def test_a_finding_is_filtered_by_the_file_that_it_lies_in(project):
    project.write("base.py", BASE)
    project.write("model.py", SUBCLASS)
    assert project.found("model.py", "--per-file-ignores", "model.py:FX101") == ["base.py:FX101"]
    assert project.found("model.py", "--per-file-ignores", "base.py:FX101") == []
    assert project.found("--fix", "--exclude", "base.py") == []
    assert project.read("base.py") == BASE


def test_unfixable(project):
    project.write("model.py", WRAPPED)
    project.configure('fix = true\nunfixable = ["FX101"]')
    assert "unfixable" in project.json()[0]["declined"]
    assert project.read("model.py") == WRAPPED


def test_lookup_names_reach_the_analysis(project):
    project.write("model.py", WRAPPED.replace("EmbeddingBagCollection(tables)", "tables").replace(".ebc", ".bag"))
    assert project.found() == []
    project.configure('extend-lookup-names = ["bag"]')
    assert project.found() == ["model.py:FX101"]


def test_leaf_names_reach_the_analysis(project):
    source = CHILD_LOOP.replace("for layer in self.children():\n            x = layer(x)", "x = clamp(x)")
    project.write("model.py", source + "\n\ndef clamp(x):\n    return x if x.sum() > 0 else -x\n")
    assert project.found() == ["model.py:FX201"]
    project.configure('leaf-names = ["clam*"]')
    assert project.found() == []


def test_the_torchrec_version_comes_from_the_flag_the_key_or_the_named_environment(project):
    postproc = "\n\nclass First(nn.Module):\n    def forward(self, items):\n        return items[0]\n"
    source = WRAPPED.replace("trim(batch.sparse_features)", "self.first([batch.sparse_features])")
    project.write("model.py", source.replace("(tables)\n", "(tables)\n        self.first = First()\n") + postproc)
    for name in ("torchrec/.keep", "torchrec-1.1.0.dist-info/METADATA"):
        project.write(f"old/lib/python3.11/site-packages/{name}", "")
    assert project.found("--torchrec-version", "1.8") == []
    assert project.found("--torchrec-version", "1.1") == project.found("--python", "old") == ["model.py:FX102"]
    project.configure('torchrec-version = "1.1"')
    assert project.found() == ["model.py:FX102"]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ('selct = ["FX1"]', "unknown key `selct`. Did you mean `select`?"),
        ('lookup_names = ["x"]', "Did you mean `lookup-names`?"),
        ('select = "FX101"', "`select` must be a list of strings"),
        ('ignore = ["FXX101"]', "unknown rule `FXX101`. Did you mean `FX101`?"),
        ('select = ["F"]', "unknown rule `F`"),
        ('per-file-ignores = { "a.py" = ["E501"] }', "unknown rule `E501`"),
        ("torchrec-version = 1.10", "in quotes"),
        ('tracer = "jit"', 'one of "auto", "export", "fx", "stages", "torchrec"'),
        ("select = [", "not valid TOML"),
    ],
)
def test_a_bad_configuration_is_one_line_that_names_the_file(project, config, cause):
    project.configure(config)
    run = project.run()
    assert (run.code, run.err.count("\n")) == (2, 1)
    assert "pyproject.toml" in run.err and cause in run.err


def test_load_settings(project):
    text = 'source-roots = ["lib"]\nextend-leaf-decorators = ["leaf"]\n[verify]\nsteps = 2\n'
    project.write("fxlint.toml", "\ufeff" + text.replace("\n", "\r\n"))
    settings = load_settings(project.write("deep/down/model.py", ""))
    assert (settings.root, settings.verify) == (project.root, {"steps": 2})
    assert settings.analysis.source_roots == (project.root / "lib",)
    assert settings.analysis.leaf_decorators == (*AnalysisOptions().leaf_decorators, "leaf")


def test_every_key_is_documented():
    documented = re.findall(r"^\| `([a-z][a-z-]+)` \|", (REPOSITORY / "docs/configuration.md").read_text(), re.M)
    assert sorted(documented) == sorted(key for key in READERS if not key.startswith("extend-"))


@pytest.mark.parametrize(
    ("glob", "path", "matches"),
    [
        ("gen", "a/gen/x.py", True),
        ("./gen", "a/gen/x.py", False),
        ("gen/", "gen/x.py", True),
        ("a/*.py", "a/b/x.py", True),
        ("**/gen/*", "gen/x.py", True),
        ("a/**/x.py", "a/x.py", True),
        ("*_{pb2,grpc}.py", "a/x_grpc.py", True),
        ("gen", "generated/x.py", False),
        ("odd*", "x.py", False),
    ],
)
def test_patterns(tmp_path, glob, path, matches):
    root = tmp_path / "odd [root]"
    assert Patterns([(root, glob)]).match_below(root, root / path) is matches
