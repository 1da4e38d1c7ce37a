"""The cache, the number of jobs and the files that are named change no finding."""

import ast
from random import Random

import pytest
from cli.project import Project

import fxlint
from fxlint.engine.memory import Room
from invariance.projects import SEED, check, write


def _definitions(text, kind):
    tree = ast.parse(text)
    return tree, [node for node in ast.walk(tree) if isinstance(node, kind)]


def add_a_defect(files, name, random):
    tree, functions = _definitions(files[name], ast.FunctionDef)
    for function in functions:
        if function.args.args and function.name != "__init__" and random.random() < 0.5:
            function.body[:0] = ast.parse(f"len({function.args.args[-1].arg})").body
    files[name] = ast.unparse(tree)


def drop_the_decorators(files, name, random):
    tree, functions = _definitions(files[name], ast.FunctionDef)
    for function in functions:
        function.decorator_list = []
    files[name] = ast.unparse(tree)


def drop_a_base(files, name, random):
    tree, classes = _definitions(files[name], ast.ClassDef)
    random.choice(classes).bases = []
    files[name] = ast.unparse(tree)


def add_a_comment(files, name, random):
    files[name] = f"# Every row moves.\n{files[name]}"


def delete_the_file(files, name, random):
    del files[name]


def _import_all(name):
    return f"import torch\nfrom {name.removesuffix('.py').replace('/', '.')} import *\n"


def add_a_subclass_elsewhere(files, name, random):
    cls = random.choice(_definitions(files[name], ast.ClassDef)[1]).name
    heir = f"class Heir({cls}):\n    def forward(self, x):\n        return super().forward(x) * len(x)\n"
    files["heir.py"] = _import_all(name) + heir


def write_the_attributes_elsewhere(files, name, random):
    lines = [_import_all(name)]
    for cls in _definitions(files[name], ast.ClassDef)[1]:
        written = {n.attr for n in ast.walk(cls) if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store)}
        lines += [f"def reset_{each}(model: {cls.name}, new):\n    model.{each} = new" for each in sorted(written)]
    files["reset.py"] = "\n".join(lines)


def script_the_models_elsewhere(files, name, random):
    calls = [f"torch.jit.script({cls.name}())\n" for cls in _definitions(files[name], ast.ClassDef)[1]]
    files["serve.py"] = _import_all(name) + "".join(calls)


EDITS = (
    add_a_defect,
    drop_the_decorators,
    drop_a_base,
    add_a_comment,
    delete_the_file,
    add_a_subclass_elsewhere,
    write_the_attributes_elsewhere,
    script_the_models_elsewhere,
)


def test_a_warm_cache_follows_every_edit(checked, root):
    random, files, cache = Random(SEED), dict(checked("generated").files), root.parent / "cache"
    first = last = check(write(root, files), cache_dir=cache)
    assert check(root, cache_dir=cache) == first
    telling = 0
    for edit in random.sample(EDITS, len(EDITS)):
        with_classes = [file for file, text in sorted(files.items()) if "\nclass " in text]
        reported = {finding.span.path for finding in last}
        file = random.choice([file for file in with_classes if root / file in reported] or with_classes)
        edit(files, file, random)
        fresh = check(write(root, files))
        assert check(root, cache_dir=cache) == fresh, f"after {edit.__name__} in {file}"
        telling += fresh != last
        last = fresh

    assert telling >= 2
    assert check(write(root, checked("generated").files), cache_dir=cache) == first


@pytest.mark.parametrize("name", ["generated", "fixtures"])
def test_each_file_alone_has_the_findings_of_the_whole_run(checked, tmp_path, name):
    project = checked(name)
    for path in sorted({finding.span.path for finding in project.findings}):
        expected = [finding for finding in project.findings if finding.span.path == path]
        for options in ({}, {"cache_dir": tmp_path}):
            assert [finding for finding in check(path, **options) if finding.span.path == path] == expected

    assert check(project.root, cache_dir=tmp_path) == project.findings


def test_two_jobs_find_what_one_does(checked, root):
    project = Project(write(root, checked("generated").files))
    alone = project.json("--no-cache", "--jobs", "1")
    assert alone
    assert project.json("--jobs", "2") == alone
    assert project.json("--jobs", "1") == alone


def test_what_remains_after_the_passes_of_a_fix_is_what_a_fresh_run_finds(checked, root):
    done = fxlint.fix_paths(write(root, checked("generated").files), unsafe_fixes=True, cache_dir=root.parent / "cache")
    assert done.fixed
    assert done.remaining == check(root) == check(root, cache_dir=root.parent / "cache")


def test_dropping_what_was_kept_after_some_files_changes_nothing(checked, monkeypatch):
    project, rng = checked("generated"), Random(0)

    def make(room):
        room._files.store.begin_turn()
        if rng.random() < 0.5:
            room._files.evict(spares_shared=rng.random() < 0.7)

    monkeypatch.setattr(Room, "make", make)
    assert check(project.root) == project.findings
