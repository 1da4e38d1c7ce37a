"""Puts the fused form in place of a chunk, reshape and concat."""

from fxlint.findings import Declined, Fix
from fxlint.rewrite import text
from fxlint.rewrite.fusion.plans import Fusion
from fxlint.source import syntax
from fxlint.source.file import Located


def fuse(fusion: Fusion) -> Fix:
    rewrite, join, pattern = fusion.rewrite, fusion.join, fusion.pattern
    if isinstance(rewrite, str):
        raise Declined(rewrite)
    file = join.frame.scope.file
    holder = syntax.statement_of(file, pattern.split)
    indent = text.indentation(file, holder)
    prelude = [indent + line for line in rewrite.prelude]
    edits = [text.replace(file, join.node, rewrite.expression)]
    if holder not in pattern.statements and prelude:
        edits.append(text.lines_before(file, holder, prelude))
    for statement in pattern.statements:
        end = file.span(statement).end
        remark = file.lines[end.row - 1][end.column - 1 :]
        lines = prelude if statement is holder else []
        if remark.strip():
            lines = [*lines[:-1], lines[-1] + remark] if lines else [indent + remark.strip()]
        edits.append(text.replace_rows(file, statement.lineno, end.row, lines))
    dropped: list[Located] = [join.node, *pattern.statements]
    loses_comment = any(text.has_comment(file, node) for node in dropped)
    risk = rewrite.risk or ("it drops a comment" if loses_comment else None)
    claims = frozenset(f"{file.path}:{join.frame.qualified_name}:{line.split()[0]}" for line in rewrite.prelude)
    return Fix("Reshape the whole tensor at once", tuple(edits), risk, claims)
