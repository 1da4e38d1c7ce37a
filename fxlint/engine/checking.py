"""Checks files in this process, turning every failure into a finding."""

import gc
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from traceback import format_exc

from fxlint.checker import Checker
from fxlint.engine import problems
from fxlint.engine.outcome import Outcome, Profile
from fxlint.errors import UsageError
from fxlint.findings import Finding
from fxlint.registry import load_rules
from fxlint.source.dependencies import Dependencies
from fxlint.source.errors import LimitError, SourceError
from fxlint.source.search import WordSearch

_MAX_BLOCKS = 3_200_000
"""For the trees and summaries that are kept. This many of Python's memory blocks are about 300 MB."""
_GARBAGE_WORTH_COLLECTING = 300_000


class FileChecker:
    def __init__(self, overlay: Mapping[Path, bytes], search: WordSearch | None = None) -> None:
        self._overlay = overlay
        self._search = search or WordSearch(overlay)
        self._checkers: dict[Profile, Checker] = {}
        self._blocks_before = sys.getallocatedblocks()
        self._is_short_of_room = False
        self._steps_before, self._steps_between_collections = 0, 0.0

    def check(self, path: Path, profile: Profile) -> Outcome:
        only_targets, profile = profile.only_targets, profile._replace(only_targets=False)
        if profile not in self._checkers:
            rules = [rule for rule in load_rules(profile.packs) if rule.code in profile.codes]
            given = self._overlay, self._search, profile.survey, profile.in_haste, profile.with_edits
            self._checkers[profile] = Checker(profile.options, rules, *given)
        try:
            result = self._checkers[profile].check(path, only_targets=only_targets)
        except UsageError:
            raise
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
        return Outcome(findings, result.lookups, result.dependencies, False, result.coverage)

    def _make_room(self) -> None:
        """A project that fits is kept whole. In a larger one, the modules that are least in demand are closed."""
        self._is_short_of_room = self._is_short_of_room or self._is_full()
        if not self._is_short_of_room:
            return
        self._let_go(1)
        steps = sum(checker.steps for checker in self._checkers.values()) - self._steps_before
        is_full = self._is_full()
        if steps > self._steps_between_collections and is_full:
            # Most traces are taken apart, and a search for what is left costs the same however little it finds.
            found = gc.collect(0) or 1
            self._steps_between_collections = max(steps, 1000) * min(10, _GARBAGE_WORTH_COLLECTING / found)
            self._steps_before += steps
        while is_full and self._is_full():
            if not self._let_go(0.9):
                self._start_afresh()

    def _is_full(self) -> bool:
        return sys.getallocatedblocks() > self._blocks_before + _MAX_BLOCKS

    def _let_go(self, share: float) -> bool:
        return sum(checker.let_go(share) for checker in self._checkers.values()) > 0

    def _start_afresh(self) -> None:
        """Drop the Checkers, which may be large or have been stopped half way through a change."""
        self._checkers.clear()
        gc.collect()
        self._blocks_before, self._steps_before = sys.getallocatedblocks(), 0


def failure(finding: Finding) -> Outcome:
    return Outcome([finding], [], Dependencies({finding.span.path}), finding.code == problems.SYNTAX_ERROR.code)


def size_of(path: Path) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0


@contextmanager
def manual_garbage_collection() -> Iterator[None]:
    """Collecting between files looks at each new object once. Python's own schedule would look again and again."""
    was_enabled = gc.isenabled()
    if not was_enabled:
        gc.collect()  # the Checkers of an earlier pass
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
