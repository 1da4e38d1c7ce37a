"""The cache holds no copy of a file, quotes none that has changed, and is the user's alone."""

import os
import time

import pytest

from cli.models import CLEAN, TRIM, WRAPPED

SECRET = "marker_123"
HELPER = f"import torch\n\n@torch.fx.wrap\ndef trim({SECRET}):\n    return {SECRET}\n"
MODEL = "from local_settings import trim\n" + WRAPPED.replace(TRIM, "") + "\ntorch.fx.wrap(trim)\n"


def checked(project, *args, **options):
    time.sleep(0.03)  # What has only just been written is not cached at all.
    run = project.run(*args, **options)
    assert run.code in (0, 1), run.err


def holds(project, text=SECRET):
    return any(text.encode() in path.read_bytes() for path in project.root.glob(".fxlint_cache/**/*") if path.is_file())


def test_a_file_that_is_read_is_not_copied(project):
    project.write("local_settings.py", HELPER.replace(SECRET, "features") + f"TOKEN = {SECRET!r}\n")
    project.write("model.py", MODEL)
    checked(project, "--output-format", "json")
    assert holds(project, "FX101") and not holds(project)


@pytest.mark.parametrize("replacement", [HELPER.replace(SECRET, "features"), None], ids=["edited", "deleted"])
@pytest.mark.parametrize(
    ("args", "env"),
    [(["--output-format", "json"], {}), (["--select", "FX2"], {}), (["other"], {}), (["other"], {"PRE_COMMIT": "1"})],
)
def test_what_a_fix_quotes_goes_in_any_run_after_its_file_changes(project, replacement, args, env):
    helper = project.write("local_settings.py", HELPER)
    project.write("model.py", MODEL)
    project.write("other/plain.py", "")
    checked(project, "--output-format", "json")
    checked(project, *args, env=env)
    assert holds(project)
    helper.write_text(replacement) if replacement else helper.unlink()
    checked(project, *args, env=env)
    assert not holds(project)


def test_a_fix_takes_along_the_findings_that_it_outdates(project):
    project.write("model.py", WRAPPED)
    checked(project)
    assert holds(project, "will not be pipelined")
    checked(project, "--fix")
    assert not holds(project, "will not be pipelined")


def test_the_copies_of_an_older_release_are_removed_also_by_a_warm_run(project):
    project.write("model.py", CLEAN)
    checked(project)
    copy, other = (project.write(f".fxlint_cache/{name}", SECRET) for name in ("0a" * 16 + ".entry", "notes.entry"))
    checked(project)
    assert not copy.exists() and other.exists()


@pytest.mark.parametrize("folder", [".fxlint_cache", "existing"])
def test_other_users_and_git_are_kept_out(project, folder):
    project.write("model.py", WRAPPED)
    own = project.write("existing/notes.txt", "")
    project.git("init")
    checked(project, "--cache-dir", folder, preexec_fn=lambda: os.umask(0))
    stored = set((project.root / folder).rglob("*")) - {own}
    assert stored and not any(path.stat().st_mode & 0o077 for path in stored)
    project.git("add", "-A")
    assert project.git("ls-files").out.split() == ["existing/notes.txt", "model.py", "pyproject.toml"]
