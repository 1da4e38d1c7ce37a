"""`fxlint init`."""

import sys
from pathlib import Path
from typing import Any

import click

from fxlint.cli.options import config_options, settings_from, trust_option
from fxlint.cli.streams import emit
from fxlint.config import Settings, writing
from fxlint.config.targets import calls_as_written, table_of
from fxlint.options import Target
from fxlint.phrases import counted, first_few, shown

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
    path = _configuration_file(settings)
    found = _proposals(settings, path)
    emit([[(label, style), (text, "")] for label, style, text in dict.fromkeys(map(_described, found))])
    texts = {_text(path, calls): calls[0] for calls in found if not (calls[0].refusal or calls[0].is_out_of_reach)}
    declared = [table_of(each) for each in settings.analysis.targets]
    wanted = {text: each for text, each in texts.items() if each.unresolved or table_of(each) not in declared}
    new = {text: target for text, target in wanted.items() if not writing.has_text(path, text)}
    if dry_run:
        emit([[(row, "")] for text in new for row in ("", *text.splitlines())])
        return
    if new:
        writing.append_targets(path, list(new))
    _say(_outcome(bool(found), bool(texts), list(new.values()), path))
    _offer_hook(settings.root, hook)
    _offer_baseline(settings_from(options), accepts)


def _configuration_file(settings: Settings) -> Path:
    shared = settings.root / "pyproject.toml"
    in_use = (Path(layer.origin) for layer in settings.layers[:-1])
    return next(in_use, shared if shared.is_file() else settings.root / "fxlint.toml")


def _proposals(settings: Settings, path: Path) -> list[list[Target]]:
    """The calls that one entry could stand for, for each such entry."""
    from fxlint.checker import Checker
    from fxlint.source.files import Files

    unsaved = Path.cwd() / "fxlint init.py"
    alike: dict[str, list[Target]] = {}
    for each in Checker(settings.analysis, (), Files({unsaved: b""})).proposals(unsaved, path):
        apart = each.calls if each.unresolved else bool(each.assumed)
        alike.setdefault(repr((table_of(each), apart, each.refusal)), []).append(each)
    return list(alike.values())


def _text(path: Path, calls: list[Target]) -> str:
    target, remarks = calls[0], [f"From {_listed(calls)}."]
    table, named = table_of(target), {"call": calls_as_written((name for each in calls for name in each.calls), path)}
    if target.unresolved:
        return writing.target_text(path, [*remarks, f"Not resolved: {target.unresolved}."], {}, table | named)
    if target.assumed:
        remarks.append(f"{target.assumed}. If nothing else gets there, uncomment `call` to end the guessing.")
        return writing.target_text(path, remarks, table, named)
    return writing.target_text(path, remarks, table | named, {})


def _listed(targets: list[Target]) -> str:
    return first_few(list(dict.fromkeys(each.call for each in targets)), _MAX_PLACES)


def _described(calls: list[Target]) -> tuple[str, str, str]:
    """A label, its style and a sentence."""
    target = calls[0]
    if target.unresolved:
        return "not resolved: ", "bold yellow", f"{_listed(calls)}: {target.unresolved}"
    remark = f"it is checked without an entry, since {target.refusal}" if target.refusal else target.assumed
    said = f"{target.root or 'a model'} under {target.tracer}, from {_listed(calls)}"
    return "found: ", "bold green", f"{said}; {remark}" if remark else said


def _outcome(has_calls: bool, has_entries: bool, written: list[Target], path: Path) -> str:
    live = sum(not each.unresolved for each in written)
    if not has_entries:
        return "There is nothing to declare." if has_calls else "No call that traces a model is left to declare."
    if not written:
        return f"{shown(path)} has them all already."
    rest = f", and {len(written) - live} to complete as comments" if len(written) > live else ""
    return f"Wrote {counted(live, 'target')} to {shown(path)}{rest}. `fxlint status` gives the verdict on each."


def _offer_hook(root: Path, is_wanted: bool | None) -> None:
    from fxlint.config.hook import add_hook, has_hook
    from fxlint.errors import UsageError

    if is_wanted is None and has_hook(root):
        return
    if not _agrees(is_wanted, "Add the pre-commit hook?", "`fxlint init --hook` adds the pre-commit hook."):
        return
    try:
        sentences = add_hook(root)
    except UsageError as error:
        if is_wanted:
            raise
        sentences = [f"No hook was added: {error}"]
    for sentence in sentences:
        _say(sentence)


def _offer_baseline(settings: Settings, is_wanted: bool | None) -> None:
    from fxlint.config.inclusion import discover
    from fxlint.engine.fixing.accept import write_baselines
    from fxlint.engine.problems import UNCHECKED_CODES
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
        for path in sorted({each.span.path for each in state.findings if each.code in UNCHECKED_CODES}):
            _say(f"{shown(path)} could not be checked, which a baseline cannot accept. `fxlint` says why.")


def _agrees(answer: bool | None, question: str, hint: str) -> bool:
    if answer is not None:
        return answer
    if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        return click.confirm(question, default=True)
    _say(hint)
    return False


def _say(text: str) -> None:
    emit([[(text, "")]])
