"""Renders nodes at a file's indentation, and has Black lay out the statements that a fix leaves too long or askew."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TypeVar

import libcst as cst

from fxlint.source import syntax
from fxlint.source.file import SourceFile
from fxlint.source.tokens import tokens

S = TypeVar("S", bound=cst.BaseStatement)
_PASS = cst.SimpleStatementLine([cst.Pass()])
_WITH_HEADERS = (cst.If, cst.While, cst.For, cst.With, cst.FunctionDef, cst.ClassDef)
_BLACK_INDENT = " " * 4


class Layout:
    def __init__(self, file: SourceFile) -> None:
        self.width = file.width
        self.unit = syntax.indent_unit(file)
        self._module = cst.Module([], default_indent=self.unit)

    def lines(self, statements: Sequence[cst.BaseStatement], indent: str, *, as_elif: bool = False) -> str:
        """Without the last line end. LibCST indents only what lies in a block, so they are put in one."""
        if as_elif:
            chained = statements[0] if len(statements) == 1 and isinstance(statements[0], cst.If) else None
            orelse = chained or cst.Else(cst.IndentedBlock(statements))
            return self.lines(
                [cst.If(cst.Name("_"), cst.SimpleStatementSuite([cst.Pass()]), orelse)], indent
            ).partition("\n")[2]
        if not indent:
            return "".join(map(self._module.code_for_node, statements)).removesuffix("\n")
        block = cst.IndentedBlock(statements, indent=indent)
        return self._module.code_for_node(block).removeprefix("\n").removesuffix("\n")

    def inline(self, node: cst.CSTNode, indent: str) -> str:
        """An expression or a simple statement, within a statement that is indented by `indent`."""
        if "\n" not in (code := self._module.code_for_node(node)):
            return code
        small = (
            cst.Expr(node) if isinstance(node, cst.BaseExpression) else cst.ensure_type(node, cst.BaseSmallStatement)
        )
        return self.lines([cst.SimpleStatementLine([small])], indent).removeprefix(indent)

    def header(self, statement: cst.BaseStatement, indent: str, *, as_elif: bool = False) -> str:
        """The lines of a statement up to its block."""
        code = self.lines([head_of(statement)], indent, as_elif=as_elif)
        return code if isinstance(statement, cst.SimpleStatementLine) else code.rpartition("\n")[0]

    def flaws(self, code: str) -> int:
        """The lines that are too long, and those that should line up with a bracket and do not."""
        lines = code.split("\n")
        if max(map(len, lines)) <= self.width and not any(map(_may_go_on_after_a_bracket, lines)):
            return 0
        count, aligned_with, line_start = 0, list[int | None](), 0
        found = [token for token in tokens(code) if token.kind != "comment"]
        for previous, token, following in zip([None, *found], found, [*found[1:], None], strict=False):
            line_start = code.rfind("\n", 0, token.start) + 1
            is_first = previous is not None and previous.end <= line_start
            is_last = following is None or following.kind == "newline" or "\n" in code[token.end : following.start]
            if token.kind == "newline":
                continue
            count += is_last and "\n" not in token.text and token.end - line_start > self.width
            if token.text in (")", "]", "}") and aligned_with:
                aligned_with.pop()
            elif is_first and aligned_with and aligned_with[-1] is not None:
                count += aligned_with[-1] != token.start - line_start
            if token.text in ("(", "[", "{"):
                aligned_with.append(None if is_last else token.end - line_start)
        return count

    def tidy_lines(self, statements: Sequence[cst.BaseStatement], indent: str, *, as_elif: bool = False) -> str:
        """Like `lines`, for statements that are new or have moved."""
        code = self.lines(statements, indent, as_elif=as_elif) if statements else ""
        return self.tidied(code, statements, indent, as_elif=as_elif)

    def tidied(self, code: str, statements: Sequence[cst.BaseStatement], indent: str, *, as_elif: bool = False) -> str:
        """The same, where `code` is what `lines` gave."""
        if not (flaws := self.flaws(code)):
            return code
        first = statements[0]
        if has_header(first) and self.flaws(header := self.header(first, indent, as_elif=as_elif)) == flaws:
            # Mostly it is a new signature, and rendering its block again would cost as much as all else.
            return code.replace(header, self.header(self.reflowed(first, indent), indent, as_elif=as_elif), 1)
        return self.lines([self._tidy(each, indent) for each in statements], indent, as_elif=as_elif)

    def _tidy(self, statement: S, indent: str) -> S:
        if has_header(statement) and self.flaws(self.header(statement, indent)):
            statement = self.reflowed(statement, indent)
        return self._tidy_blocks(statement, indent)

    def reflowed(self, statement: S, indent: str) -> S:
        """Only its header, if it has a block."""
        head = head_of(statement)
        if isinstance(head, cst.SimpleStatementLine):
            if isinstance(getattr(head.body[0], "value", None), cst.BaseString) and type(head.body[0]) is cst.Expr:
                return statement
            head = head.with_changes(trailing_whitespace=cst.TrailingWhitespace())
        else:
            head = head.with_changes(body=cst.IndentedBlock([_PASS]))
        new = _formatted(self._module.code_for_node(head), self.width - len(indent))
        if new is None:
            return statement
        if self.unit != _BLACK_INDENT:
            new = cst.ensure_type(new.visit(_Reindent(self.unit)), type(new))
        kept: tuple[str, ...] = (
            "leading_lines",
            "trailing_whitespace",
            "orelse",
            "decorators",
            "lines_after_decorators",
        )
        if not isinstance(statement, cst.SimpleStatementLine):
            kept += ("body",)
        return cst.ensure_type(new, type(statement)).with_changes(
            **{name: getattr(statement, name) for name in kept if hasattr(statement, name)}
        )

    def _tidy_blocks(self, node: cst.CSTNodeT, indent: str) -> cst.CSTNodeT:
        block, orelse = getattr(node, "body", None), getattr(node, "orelse", None)
        if isinstance(block, cst.IndentedBlock):
            inner = indent + (block.indent or self.unit)
            node = node.with_changes(body=block.with_changes(body=[self._tidy(each, inner) for each in block.body]))
        if orelse:
            tidied = self._tidy(orelse, indent) if isinstance(orelse, cst.If) else self._tidy_blocks(orelse, indent)
            node = node.with_changes(orelse=tidied)
        return node


def _may_go_on_after_a_bracket(line: str) -> bool:
    """Brackets in strings may fool it, which at worst leaves a line askew."""
    rest = line.lstrip(" \t)]}").removesuffix("(").removesuffix("[").removesuffix("{")
    return sum(map(rest.count, "([{")) != sum(map(rest.count, ")]}"))


@lru_cache(maxsize=256)
def _formatted(statement: str, width: int) -> cst.BaseStatement | None:
    import black

    mode = black.Mode(line_length=width, string_normalization=False)
    try:
        return cst.parse_statement(black.format_str(statement, mode=mode))
    except (ValueError, cst.ParserSyntaxError):
        return None


def has_header(statement: cst.CSTNode) -> bool:
    """Whether it starts with lines that hold nothing else."""
    is_compound = isinstance(statement, _WITH_HEADERS) and isinstance(statement.body, cst.IndentedBlock)
    return is_compound or (isinstance(statement, cst.SimpleStatementLine) and len(statement.body) == 1)


def head_of(statement: S) -> S:
    """A statement without what lies above and below its header."""
    emptied: dict[str, object] = {"leading_lines": [], "orelse": None, "decorators": [], "lines_after_decorators": []}
    if isinstance(block := getattr(statement, "body", None), cst.IndentedBlock):
        emptied["body"] = block.with_changes(body=[_PASS], footer=[])
    return statement.with_changes(**{name: value for name, value in emptied.items() if hasattr(statement, name)})


class _Reindent(cst.CSTTransformer):
    def __init__(self, unit: str) -> None:
        super().__init__()
        self._unit = unit

    def leave_ParenthesizedWhitespace(
        self, original_node: cst.ParenthesizedWhitespace, updated_node: cst.ParenthesizedWhitespace
    ) -> cst.ParenthesizedWhitespace:
        indent = updated_node.last_line.value.replace(_BLACK_INDENT, self._unit)
        return updated_node.with_changes(last_line=cst.SimpleWhitespace(indent))
