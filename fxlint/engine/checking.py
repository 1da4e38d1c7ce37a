"""Checks files in this process, turning every failure into a finding."""

import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from traceback import format_exc

from fxlint.checker import Checker
from fxlint.engine import problems
from fxlint.engine.outcome import Outcome, Profile
from fxlint.findings import Finding
from fxlint.registry import load_rules
from fxlint.source.dependencies import Dependencies
from fxlint.source.errors import LimitError, SourceError
from fxlint.source.limits import on_deep_stack

_BYTES_PER_CHECKER = 4 * 2**20
"""A Checker keeps the trees that it has parsed, at about 40 times the size of their source."""


class FileChecker:
    def __init__(self, overlay: Mapping[Path, bytes]) -> None:
        self._overlay = overlay
        self._checkers: dict[Profile, Checker] = {}
        self._bytes_checked = 0

    def check(self, path: Path, profile: Profile) -> Outcome:
        if self._bytes_checked > _BYTES_PER_CHECKER:
            self._start_afresh()
        self._bytes_checked += size_of(path)
        if profile not in self._checkers:
            rules = [rule for rule in load_rules(profile.packs) if rule.code in profile.codes]
            self._checkers[profile] = Checker(profile.options, rules, self._overlay)
        try:
            result = on_deep_stack(lambda: self._checkers[profile].check(path))
        except SourceError as error:
            if isinstance(error, LimitError):
                self._start_afresh()
            return failure(problems.refusal(path, error))
        except Exception:
            self._start_afresh()
            return failure(problems.crash(path, [("", format_exc())]))
        findings = list(result.findings)
        if result.exhausted:
            findings.append(problems.exhaustion(path, result.exhausted))
        if result.crashes:
            findings.append(problems.crash(path, result.crashes))
        result.dependencies.files.add(path)
        return Outcome(findings, result.lookups, result.dependencies)

    def _start_afresh(self) -> None:
        """Drop the Checkers, which may be large or have been stopped half way through a change."""
        self._checkers.clear()
        self._bytes_checked = 0
        gc.collect()


def failure(finding: Finding) -> Outcome:
    return Outcome([finding], [], Dependencies({finding.span.path}))


def size_of(path: Path) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0


@contextmanager
def rare_garbage_collection() -> Iterator[None]:
    """Syntax trees are many small objects that all stay alive. Scanning them for cycles doubles the time to parse."""
    thresholds = gc.get_threshold()
    gc.set_threshold(500_000, 50, 50)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
