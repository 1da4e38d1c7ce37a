"""Suppresses each finding with a comment."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from fxlint.engine.fixing.apply import Batch
from fxlint.engine.fixing.rewrite import FixId, Rewrite
from fxlint.engine.problems import UNCHECKED_CODES, UNUSED_SUPPRESSION
from fxlint.engine.session import State
from fxlint.engine.suppression import Directive, Statement, directives, statements
from fxlint.findings import Edit, Finding, Fix, Position, Span


def with_noqa_comments(state: State) -> Rewrite:
    """`applied` has one entry for each comment. Findings about a file or about a suppression get none."""
    by_file: dict[Path, list[Finding]] = defaultdict(list)
    for finding in state.findings:
        if finding.code not in (*UNCHECKED_CODES, UNUSED_SUPPRESSION.code):
            by_file[finding.span.path].append(finding)
    rewrite = Rewrite({}, {}, [], [])
    for path, findings in by_file.items():
        document = state.documents[path]
        existing, batch = directives(document), Batch()
        for statement in statements(document):
            if here := [finding for finding in findings if finding.span.start.row in statement.rows]:
                codes = ", ".join(sorted({finding.code for finding in here}))
                position, text = _comment(statement, existing, codes)
                fix = Fix(f"Suppress {codes}", (Edit(Span(path, position, position), text),))
                batch.add(fix)
                rewrite.applied.append((FixId(codes, path, here[0].scope, ""), replace(here[0], fix=fix)))
        rewrite.before[path], rewrite.after[path] = document.data, batch.apply_to(path, state.documents)
    return rewrite


def _comment(statement: Statement, existing: list[Directive], codes: str) -> tuple[Position, str]:
    for directive in existing:
        if directive.is_shared and directive.names and directive.rows == statement.rows:
            return Position(directive.start.row, directive.list_columns[1]), f", {codes}"
    return statement.end, f"  # noqa: {codes}"
