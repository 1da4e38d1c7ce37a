"""Writes a rewrite, so that files whose fixes belong together change together."""

from pathlib import Path

from fxlint.engine.fixing.apply import linked_files
from fxlint.engine.fixing.rewrite import Rewrite
from fxlint.writing import WriteError, write_together


def write_rewrite(rewrite: Rewrite) -> tuple[set[Path], list[WriteError]]:
    """The files that now hold their new content, and why each other group does not."""
    edited = [finding.fix.paths for _, finding in rewrite.applied if finding.fix]
    groups = linked_files([*rewrite.links, *edited, *({path} for path in rewrite.after)])
    written: set[Path] = set()
    errors = []
    for group in groups:
        after = {path: rewrite.after[path] for path in sorted(group) if path in rewrite.after}
        try:
            write_together(after, rewrite.before)
            written.update(after)
        except WriteError as error:
            error.held_back = [path for path in after if path != error.path]
            errors.append(error)
    return written, errors
