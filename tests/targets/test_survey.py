"""The search for the files that hand models to tracers stays near those that really do."""

from fxlint.source.search import WordSearch
from fxlint.targets.survey import Surveyor


def tracing_files(root, helper, users):
    (root / "util.py").write_text(f"import torch.fx as fx\n\n\ndef helper(x):\n    return {helper}\n")
    for number in range(users):
        (root / f"user{number}.py").write_text(f"from util import helper\n\nhelper({number})\n")
    return len(Surveyor(root, {}, WordSearch({})).survey().tracing_files)


def test_the_tracer_of_another_library_is_none(tmp_path):
    assert tracing_files(tmp_path, 'isinstance(x, getattr(jax, "core").Tracer)', users=3) == 0


def test_a_wrapper_is_followed_to_its_users(tmp_path):
    assert tracing_files(tmp_path, "fx.Tracer().trace(x)", users=3) == 4


def test_what_much_of_a_project_uses_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.setattr("fxlint.targets.survey.MAX_ENTRY_BYTES", 500)
    assert tracing_files(tmp_path, "fx.Tracer().trace(x)", users=30) == 1
