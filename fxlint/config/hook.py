"""Adds fxlint to a repository's pre-commit configuration, and leaves every byte that the file holds as it is.

pre-commit reads only the file at the repository's top, and runs from there. A project below the top gets a hook for its
own folder, and a configuration file if it has none, since that is how a run from above finds its baseline.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from textwrap import indent
from typing import Any

import yaml

from fxlint.config.inclusion import discover
from fxlint.config.loading import load_settings, parse_toml
from fxlint.errors import UsageError
from fxlint.phrases import counted, shown
from fxlint.writing import WriteError, write_together

_COMMIT_STAGES = {"pre-commit", "commit"}
_CHECKING_ENTRY = re.compile(
    r"""(?:^|[\s/\\'"])fxlint(?:\.exe)?(?=$|[\s'"])(?!\s+(?:completion|explain|init|record|rule|status|verify)\b)"""
)
_Table = Mapping[str, Any]


def has_hook(project_root: Path) -> bool:
    """Whether the repository's configuration has fxlint check the project at each commit."""
    try:
        return bool(_Setup(project_root).hooks())
    except UsageError:
        return False


def add_hook(project_root: Path) -> list[str]:
    """Add the hook unless it is there, and give the sentences to print. Raises UsageError if it would not run."""
    setup = _Setup(project_root)
    present = setup.hooks()
    hooks = present or [setup.new_hook()]
    needs_path = all(each.get("entry", "").startswith("fxlint") and each.get("language") == "system" for each in hooks)
    if needs_path and not shutil.which("fxlint"):
        raise UsageError(
            "the hook runs the fxlint that is on the PATH, and there is none. "
            "Activate its environment, or install it with `pipx` or `uv tool`."
        )
    new, said = {}, [f"{shown(setup.path)} has the hook already."]
    if not present:
        new[setup.path] = _with_hook(setup, hooks[0])
        said = [f"Added the hook to {shown(setup.path)}. It runs the fxlint that is on the PATH."]
    if load_settings(setup.top).nearest(setup.root).root != setup.settings.root:
        path, text = _own_configuration(setup.root)
        new[path] = text
        said.append(f"Marked the project in {shown(path)}, so that the hook finds its baseline from above.")
    try:
        before = {path: setup.text if path == setup.path else _read(path) for path in new if path.exists()}
        write_together({path: new[path].encode() for path in new}, {path: before[path].encode() for path in before})
    except WriteError as error:
        raise UsageError(f"{shown(error.path)} was not changed: {error}.") from None
    return [*said, *setup.remarks(hooks)]


class _Setup:
    """A project as pre-commit sees it. Raises UsageError if no hook could reach it."""

    def __init__(self, project_root: Path) -> None:
        self.root = project_root.resolve()
        found = _git(self.root, "rev-parse", "--show-toplevel")
        if found.returncode:
            cause = os.fsdecode(found.stderr).partition("\n")[0].removeprefix("fatal: ")
            raise UsageError(f"pre-commit needs a git repository, and git finds none for {self.root}: {cause}.")
        self.top = Path(os.fsdecode(found.stdout).rstrip("\n"))
        self.folder = Path(os.path.relpath(self.root, self.top))
        if self.root != self.top and not _git(self.top, "check-ignore", "--", str(self.folder)).returncode:
            raise UsageError(f"git ignores {self.root}, so no hook would see its files.")
        self.path = self.top / ".pre-commit-config.yaml"
        self.text = _read(self.path)
        self.config = _parsed(self.path, self.text)
        self.settings = load_settings(self.root)
        own = (path for path in discover([self.root], self.settings) if self.settings.for_file(path) is self.settings)
        self.names = {(self.folder / path.relative_to(self.root)).as_posix() for path in own}
        self._passed = self._filtered(self.config, self.names or {(self.folder / "model.py").as_posix()})
        if not self._passed:
            raise UsageError(f"the top-level `files` or `exclude` of {shown(self.path)} leaves out the whole project.")

    def hooks(self) -> list[_Table]:
        """Those that run fxlint on some of the project's files at a commit."""
        return [
            hook
            for repo in self.config.get("repos") or ()
            for hook in repo["hooks"]
            if (_CHECKING_ENTRY.search(hook["entry"]) if "entry" in hook else hook["id"] in ("fxlint", "fxlint-fix"))
            and self._is_for_commits(hook)
            and self._filtered(hook, self._passed)
            # One that picks its own files, for the whole repository, may mean another project.
            and (hook.get("pass_filenames", True) or "files" in hook or self.root == self.top)
        ]

    def new_hook(self) -> _Table:
        hook: dict[str, object] = {
            "id": "fxlint",
            "name": "fxlint",
            "entry": "fxlint check --force-exclude",
            "language": "system",
            "types_or": ["python", "jupyter"],
            "require_serial": True,
        }
        if self.root != self.top:
            hook |= {"name": f"fxlint ({self.folder.as_posix()})", "files": f"^{re.escape(self.folder.as_posix())}/"}
        return hook if self._is_for_commits(hook) else {**hook, "stages": ["pre-commit"]}

    def remarks(self, hooks: list[_Table]) -> Iterator[str]:
        """What is left for the user to do or to know."""
        if missed := self.names.difference(*(self._filtered(hook, self._passed) for hook in hooks)):
            yield f"`files` or `exclude` keeps {counted(len(missed), 'file')} from the hook, such as {min(missed)}."
        try:
            self.settings.trusted_packs()
        except UsageError:
            if "--trust-packs" not in repr(hooks):
                yield "The project has rule packs, so the hook fails until you give it `args: [--trust-packs]`."
        script = self.top / os.fsdecode(_git(self.top, "rev-parse", "--git-path", "hooks/pre-commit").stdout).strip()
        if not (os.access(script, os.R_OK | os.X_OK) and re.search(rb"hook-impl|pre-commit run", script.read_bytes())):
            is_default = "pre-commit" in self.config.get("default_install_hook_types", ["pre-commit"])
            yield f"Git does not call pre-commit yet: run `pre-commit install{'' if is_default else ' -t pre-commit'}`."

    def _is_for_commits(self, hook: _Table) -> bool:
        return not _COMMIT_STAGES.isdisjoint(hook.get("stages") or self.config.get("default_stages", _COMMIT_STAGES))

    def _filtered(self, table: _Table, names: set[str]) -> set[str]:
        try:
            files, exclude = re.compile(table.get("files", "")), re.compile(table.get("exclude", "^$"))
        except re.error as error:
            raise UsageError(f"{shown(self.path)} has a `files` or `exclude` that is not valid: {error}.") from None
        return {name for name in names if files.search(name) and not exclude.search(name)}


def _parsed(path: Path, text: str) -> _Table:
    """Raises UsageError for a file that pre-commit would refuse."""
    try:
        config = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"{getattr(error, 'problem', '')} (at line {mark.line + 1})" if mark else str(error).partition("\n")[0]
        raise UsageError(f"{shown(path)} is not valid YAML: {cause}.") from None

    def check(table: Any, *needed: str) -> None:
        if not isinstance(table, dict):
            raise UsageError(
                f"pre-commit cannot use {shown(path)}: a mapping must stand in the place of {table!r:.60}."
            )
        kinds = dict.fromkeys(("repos", "hooks", "stages", "default_stages", "default_install_hook_types"), list)
        for key, kind in {**kinds, "files": str, "exclude": str, "entry": str}.items():
            if key in table and not isinstance(table[key], kind) and (key, table[key]) != ("repos", None):
                raise UsageError(
                    f"pre-commit cannot use {shown(path)}: `{key}` must be a {'list' if kind is list else 'string'}."
                )
        for key in needed:
            if key not in table:
                raise UsageError(f"pre-commit cannot use {shown(path)}: `{key}` is missing from {table!r:.60}.")

    config = {} if config is None else config
    check(config)
    for repo in config.get("repos") or ():
        check(repo, "repo", "hooks")
        check(repo, *(() if repo["repo"] in ("local", "meta") else ("rev",)))
        for hook in repo["hooks"]:
            check(hook, "id", *(("name", "entry", "language") if repo["repo"] == "local" else ()))
    return dict(config)


def _with_hook(setup: _Setup, hook: _Table) -> str:
    """The file with the hook as its first repository."""
    repo, text = {"repo": "local", "hooks": [hook]}, setup.text
    block = yaml.safe_dump([repo], sort_keys=False, default_flow_style=None, width=sys.maxsize)
    flow = yaml.safe_dump(repo, sort_keys=False, default_flow_style=True, width=sys.maxsize).strip()
    top = yaml.compose(text, yaml.SafeLoader)
    pairs = top.value if isinstance(top, yaml.MappingNode) else []
    key = next((key for key, _ in reversed(pairs) if key.value == "repos"), None)
    if key is None:
        new = _with_rows(text, len(text), f"repos:\n{indent(block, '  ')}")
    else:
        later = (each for each in yaml.scan(text) if each.start_mark and each.start_mark.index >= key.end_mark.index)
        first = next(each for each in later if not isinstance(each, (yaml.ValueToken, yaml.AnchorToken, yaml.TagToken)))
        assert first.start_mark and first.end_mark  # Only a token that was not scanned from text lacks them.
        if isinstance(first, yaml.FlowSequenceStartToken):
            at = first.end_mark.index
            new = text[:at] + flow + (", " if setup.config["repos"] else "") + text[at:]
        else:
            column = first.start_mark.column if setup.config["repos"] else key.start_mark.column + 2
            new = _with_rows(text, text.find("\n", key.end_mark.index) + 1 or len(text), indent(block, " " * column))
    with suppress(yaml.YAMLError):
        if yaml.safe_load(new) == {**setup.config, "repos": [repo, *(setup.config.get("repos") or ())]}:
            return new
    raise UsageError(f"the layout of {shown(setup.path)} has no safe place for the hook. Add this to `repos`: {flow}")


def _own_configuration(root: Path) -> tuple[Path, str]:
    shared = root / "pyproject.toml"
    if not shared.is_file():
        return root / "fxlint.toml", "# This folder is the root of a project that fxlint checks.\n"
    old = _read(shared)
    new = _with_rows(old, len(old), "\n[tool.fxlint]\n" if old else "[tool.fxlint]\n")
    try:
        parse_toml(new.removeprefix("\ufeff"))
    except ValueError as error:
        raise UsageError(f"the hook needs `[tool.fxlint]` in {shown(shared)}, which cannot take it: {error}.") from None
    return shared, new


def _with_rows(text: str, at: int, rows: str) -> str:
    rows = rows if text[:at].removeprefix("\ufeff")[-1:] in ("", "\n") else f"\n{rows}"
    return text[:at] + (rows.replace("\n", "\r\n") if "\r\n" in text else rows) + text[at:]


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode() if path.exists() else ""
    except (OSError, ValueError) as error:
        raise UsageError(f"{shown(path)} cannot be read: {error}.") from None


def _git(folder: Path, *arguments: str) -> "subprocess.CompletedProcess[bytes]":
    try:
        return subprocess.run(["git", *arguments], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise UsageError(f"pre-commit needs git, which cannot be run: {error.strerror}.") from None
