"""`fxlint init`."""

import sys
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from fxlint.cli.options import config_options, settings_from, trust_option
from fxlint.cli.streams import emit
from fxlint.config import Settings, writing
from fxlint.config.targets import table_of
from fxlint.options import Target
from fxlint.phrases import counted, shown

_MAX_PLACES = 2


@click.command()
@click.option("--hook/--no-hook", default=None, help="Add the pre-commit hook.  [default: ask]")
@click.option("--baseline/--no-baseline", "accepts", default=None, help="Accept the findings.  [default: ask]")
@click.option("--dry-run", is_flag=True, help="Show what would be written, and change nothing.")
@config_options
@trust_option
def init(hook: bool | None, accepts: bool | None, dry_run: bool, **options: Any) -> None:
    """Find the models that are traced below the working folder, and declare them as targets."""
    settings = settings_from(options)
    path, found = _configuration_file(settings), _proposals(settings)
    for target, calls in found.items():
        _show(target, calls)
    declared = {(target.root, target.tracer) for target in settings.analysis.targets}
    new = [each for each in found if (each.root, each.tracer) not in declared]
    texts = [
        writing.target_text(path, table_of(each), _comments(each, found[each]), not each.unresolved) for each in new
    ]
    texts = [text for text in texts if not writing.has_text(path, text)]
    if dry_run:
        emit([[(row, "")] for text in texts for row in ("", *text.splitlines())])
        return
    if texts:
        writing.append_targets(path, texts)
    _say(_outcome(found, new if texts else [], path, bool(declared)))
    _offer_hook(settings.root / ".pre-commit-config.yaml", hook)
    _offer_baseline(settings_from(options), accepts)


def _configuration_file(settings: Settings) -> Path:
    shared = settings.root / "pyproject.toml"
    in_use = (Path(layer.origin) for layer in settings.layers[:-1])
    return next(in_use, shared if shared.is_file() else settings.root / "fxlint.toml")


def _proposals(settings: Settings) -> dict[Target, str]:
    """Each target that could be declared, with the calls that it stands for."""
    from fxlint.checker import Checker
    from fxlint.source.files import Files

    unsaved = Path.cwd() / "fxlint init.py"
    alike: dict[str, list[Target]] = {}
    for each in Checker(replace(settings.analysis, targets=()), (), Files({unsaved: b""})).proposals(unsaved):
        alike.setdefault(repr((table_of(each), bool(each.unresolved))), []).append(each)
    return {targets[0]: _calls(targets) for targets in alike.values()}


def _calls(targets: list[Target]) -> str:
    calls = list(dict.fromkeys(each.call for each in targets))
    listed, more = ", ".join(calls[:_MAX_PLACES]), len(calls) - _MAX_PLACES
    return f"{listed} and {more} more" if more > 0 else listed


def _comments(target: Target, calls: str) -> list[str]:
    remark = f"Not resolved: {target.unresolved}" if target.unresolved else target.assumed
    return [f"From {calls}.", f"{remark}."] if remark else [f"From {calls}."]


def _show(target: Target, calls: str) -> None:
    if target.unresolved:
        emit([[("not resolved: ", "bold yellow"), (f"{calls}: {target.unresolved}", "")]])
    else:
        said = f"{table_of(target)['root']} under {target.tracer}, from {calls}"
        emit([[("found: ", "bold green"), (f"{said}; {target.assumed}" if target.assumed else said, "")]])


def _outcome(found: Collection[Target], written: list[Target], path: Path, has_targets: bool) -> str:
    live = sum(not each.unresolved for each in written)
    if not found:
        said = "No call that traces a model was found."
    elif not written:
        said = f"{shown(path)} has them all already."
    else:
        rest = f", and {len(written) - live} to complete as comments" if len(written) > live else ""
        said = f"Wrote {counted(live, 'target')} to {shown(path)}{rest}."
    scope = "Only what the declared targets reach is reported." if live or has_targets else "Every class is checked."
    return f"{said} {scope}"


def _offer_hook(path: Path, is_wanted: bool | None) -> None:
    if writing.has_hook(path):
        return
    if not _agrees(
        is_wanted, f"Add the pre-commit hook to {shown(path)}?", "`fxlint init --hook` adds the pre-commit hook."
    ):
        return
    if writing.add_hook(path):
        _say(f"Added the hook to {shown(path)}. It runs the fxlint that is on the PATH.")
    else:
        _say(f"{shown(path)} has no plain `repos:` list, so it was not changed. Add this to its repositories:")
        emit(writing.HOOK)


def _offer_baseline(settings: Settings, is_wanted: bool | None) -> None:
    from fxlint.config.inclusion import discover
    from fxlint.engine.fixing.accept import write_baselines
    from fxlint.engine.session import Session

    if is_wanted is False or (is_wanted is None and settings.baseline.exists()):
        return
    session = Session(discover([settings.root], settings), settings, use_baseline=False, plans_fixes=False)
    state = session.state({})
    _say(f"`fxlint` now gives {counted(len(state.findings), 'finding')}.")
    hint = "`fxlint init --baseline` accepts them, so that only new ones fail."
    if state.findings and _agrees(is_wanted, "Accept them in a baseline, so that only new ones fail?", hint):
        for path, size in write_baselines(session, state).items():
            _say(f"Wrote {counted(size, 'finding')} to {shown(path)}.")


def _agrees(answer: bool | None, question: str, hint: str) -> bool:
    if answer is not None:
        return answer
    if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        return click.confirm(question, default=True)
    _say(hint)
    return False


def _say(text: str) -> None:
    emit([[(text, "")]])
