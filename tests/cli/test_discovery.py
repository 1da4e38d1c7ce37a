import os

import pytest


def files(project, *args, **options):
    run = project.run("--show-files", *args, **options)
    assert run.code == 0, run.err
    return [os.path.relpath(line, project.root) for line in run.out.splitlines()]


def create(project, *names):
    for name in names:
        project.write(name, "")


def test_finds_python_files_and_notebooks_in_order(project):
    create(project, "b.py", "a/c.ipynb", ".hidden/d.py", "notes.txt", "script")
    assert files(project) == [".hidden/d.py", "a/c.ipynb", "b.py"]
    assert files(project, "script", "b.py", "./b.py") == ["b.py", "script"]


def test_no_files_is_success(project):
    run = project.run()
    assert run.code == 0 and "no Python files" in run.err


def test_skips_environments_of_any_name(project):
    create(project, "env311/pyvenv.cfg", "env311/x.py", "conda/conda-meta/history", "conda/x.py", ".tox/x.py", "a.py")
    assert files(project) == ["a.py"]


def test_respects_gitignore_as_git_does(project):
    create(project, "a.py", "a_pb2.py", "out/x.py", "src/out.py", "src/keep_pb2.py", "src/b_pb2.py", "src/mine.py")
    project.git("init")
    project.write(".gitignore", "# generated\r\n*_pb2.py\r\n/out/\r\n!\r\n")
    project.write("src/.gitignore", "!keep_pb2.py\n")
    project.write(".git/info/exclude", "mine.py\n")
    unignored = project.git("ls-files", "--others", "--exclude-standard", "*.py").out.split()
    assert files(project) == unignored == ["a.py", "src/keep_pb2.py", "src/out.py"]
    assert files(project, cwd="src") == unignored[1:]
    assert len(files(project, "--no-respect-gitignore")) == 7
    assert files(project, "out", "a_pb2.py") == ["a_pb2.py", "out/x.py"]


def test_named_paths_pass_the_excludes_unless_forced(project):
    create(project, "vendor/deep/x.py", "a.py")
    project.configure('extend-exclude = ["vendor"]')
    assert files(project) == files(project, "--force-exclude", "a.py", "vendor/deep/x.py") == ["a.py"]
    assert files(project, "vendor/deep/x.py") == files(project, "vendor") == ["vendor/deep/x.py"]
    assert files(project, "--extend-exclude", "{a,b}.py") == []


def test_links_neither_loop_nor_repeat_a_file(project):
    create(project, "src/real.py")
    (project.root / "src/again").symlink_to(project.root)
    (project.root / "alias.py").symlink_to("src/real.py")
    assert files(project) == ["src/real.py"]


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read anything")
def test_what_may_not_be_read_is_reported(project):
    create(project, "closed/x.py", "secret.py")
    for name in ("closed", "secret.py"):
        (project.root / name).chmod(0)
    findings = project.json()
    (project.root / "closed").chmod(0o700)
    assert [finding["message"] for finding in findings] == ["Not checked: Permission denied"] * 2
