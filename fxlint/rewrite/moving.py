"""Moves code to another depth of indentation with LibCST, which leaves comments and multi-line strings intact."""

import re

_CLOSED_FIELD = r"""\{(?:[^{}"'#\n]|'[^'\n]*'|"[^"\n]*")*\}"""
_OPEN_FIELD = rf"""\b[rR]?[fFtT][rR]?(["'])(?:(?!\1)[^{{\\\n]|\\[^{{]|{_CLOSED_FIELD})*\\?(?!{_CLOSED_FIELD})\{{"""
_MAY_SPAN_LINES = re.compile(rf"""\\$|"{{3}}|'{{3}}|{_OPEN_FIELD}""", re.MULTILINE)
"""The ways in which a line can begin inside a string, where its indentation is data."""


def reindented(code: str, old_indent: str, new_indent: str, unit: str) -> str:
    """Whole lines of one block that is indented by `old_indent`, at `new_indent`. `unit` is the file's step."""
    if old_indent == new_indent:
        return code
    if "\n" not in code.rstrip("\n"):
        return new_indent + code.removeprefix(old_indent)
    rows = code.split("\n")
    if all(row.startswith(old_indent) for row in rows if row) and not _MAY_SPAN_LINES.search(code):
        return "\n".join(row and new_indent + row.removeprefix(old_indent) for row in rows)
    import libcst as cst  # Slow to import.

    ending = "\n" * code.endswith("\n")
    lines = code.removesuffix("\n") + "\n"
    config = cst.PartialParserConfig(default_indent=unit)
    module = cst.parse_module(f"if True:\n{lines}" if old_indent else lines, config)
    block = cst.ensure_type(cst.ensure_type(module.body[0], cst.If).body, cst.IndentedBlock) if old_indent else None
    body, footer = (block.body, [*block.footer, *module.footer]) if block else (module.body, list(module.footer))
    if not old_indent and module.header:
        body = [body[0].with_changes(leading_lines=[*module.header, *getattr(body[0], "leading_lines", ())]), *body[1:]]
    if not new_indent:
        return module.with_changes(header=[], body=body, footer=footer).code.removesuffix("\n") + ending
    moved = cst.If(cst.Name("True"), cst.IndentedBlock(body, indent=new_indent, footer=footer))
    return module.code_for_node(moved).partition("\n")[2].removesuffix("\n") + ending
