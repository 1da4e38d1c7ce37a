"""A piece of a method that can move into a postproc, and what the rest of the method needs from it."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fxlint.findings import Declined
from fxlint.program.definitions import Value
from fxlint.source import syntax
from fxlint.source.file import Located, SourceFile
from fxlint.trace.record import Frame, Site, Trace
from fxlint.trace.values import Collection, Op, Traced, leaves

_TAKING_PROXIES = (Op.MODULE, Op.WRAPPED, Op.FUNCTION, Op.METHOD, Op.CONSTRUCT)


@dataclass(eq=False)
class Region:
    """Consecutive statements, then perhaps one expression of the statement after them, in a method of a module."""

    site: Site
    expression: ast.expr | None
    statements: list[ast.stmt] = field(default_factory=list)

    @property
    def frame(self) -> Frame:
        return self.site.frame

    @property
    def file(self) -> SourceFile:
        return self.frame.scope.file

    @property
    def parts(self) -> list[ast.stmt | ast.expr]:
        return [*self.statements, *filter(None, [self.expression])]

    @property
    def assigned(self) -> list[str]:
        """The local variables that its statements set, in order."""
        inner = {
            n
            for s in self.statements
            for c in syntax.walk(s)
            if isinstance(c, syntax.COMPREHENSIONS)
            for n in syntax.walk(c)
        }
        names = [name for s in self.statements for name in syntax.names_in(s, ast.Store) if name not in inner]
        return list(dict.fromkeys(name.id for name in sorted(names, key=lambda n: (n.lineno, n.col_offset))))

    def holds(self, node: Located) -> bool:
        return any(syntax.encloses(part, node) for part in self.parts)

    def runs(self, site: Site) -> bool:
        """Whether something happens in the region, or in a function that it calls."""
        return any(each.frame.function is self.frame.function and self.holds(each.node) for each in site.chain())

    def outputs(self) -> list[str]:
        """The variables that it sets and that other code may read."""
        assert self.frame.function
        if syntax.reads_own_frame(self.frame.function.node):
            return self.assigned
        around = [each for each in syntax.ancestors(self.file, self.parts[0]) if isinstance(each, (ast.For, ast.While))]
        start = around[-1].lineno if around else self.parts[0].lineno
        augmented = [n.target for n in syntax.walk(self.frame.function.node) if isinstance(n, ast.AugAssign)]
        reads = [*syntax.names_in(self.frame.function.node, ast.Load), *augmented]
        reads += syntax.names_in(self.frame.function.node, ast.Del)
        outside = [n for n in reads if isinstance(n, ast.Name) and n.lineno >= start and not self.holds(n)]
        later = {name.id for name in outside if not self._is_loop_variable(name)}
        statement = syntax.parent(self.file, self.expression) if self.expression else None
        rebound = {t.id for t in getattr(statement, "targets", ()) if isinstance(t, ast.Name)}
        return [name for name in self.assigned if name in later - rebound]

    def _is_loop_variable(self, name: ast.Name) -> bool:
        """Whether a read gets its value from another loop, whatever the region sets."""
        around = [each for each in syntax.ancestors(self.file, name) if hasattr(each, "lineno")]
        loops = [loop for each in around for loop in getattr(each, "generators", [each] * isinstance(each, ast.For))]
        return any(
            not syntax.encloses(loop.iter, name)
            and not (isinstance(loop, ast.For) and syntax.encloses(loop, self.parts[0]))
            for loop in loops
            if any(target.id == name.id for target in syntax.names_in(loop.target, ast.Store))
        )


def calls_modules(trace: Trace, region: Region) -> Iterator[Traced]:
    return (n for n in trace.all(Traced) if n.op in (Op.MODULE, Op.PARAMETER) and region.runs(n.site))


def check_results(region: Region) -> None:
    """What a postproc returns is one Proxy while tracing, so a collection may only be handed on or indexed."""
    assert region.frame.function
    reads = syntax.names_in(region.frame.function.node, ast.Load)
    if region.expression:
        uses: list[ast.expr] = [region.expression]
        targets = getattr(syntax.parent(region.file, region.expression), "targets", [])
        if len(targets) == 1 and isinstance(targets[0], ast.Name):
            results = region.frame.values(region.expression)
            uses = [n for n in reads if n.id == targets[0].id and set(region.frame.values(n)) & set(results)]
    elif not region.outputs():
        raise Declined("the code has no result to hand to the lookup")
    else:
        uses = [n for n in reads if n.id in region.outputs() and n.lineno > (region.statements[-1].end_lineno or 0)]
    for use in uses:
        values = region.frame.values(use)
        if not all(isinstance(value, Traced) for value in values) and not _is_only_handed_on(region, use, values):
            raise Declined(
                f"`{region.file.code(use).splitlines()[0]}` is used as a Python value, which a postproc's result is not"
            )


def _is_only_handed_on(region: Region, use: ast.expr, values: Sequence[Value]) -> bool:
    user = syntax.parent(region.file, use)
    user = syntax.parent(region.file, user) if isinstance(user, ast.keyword) and user.arg else user
    all_traced = all(isinstance(leaf, Traced) for value in values for leaf in leaves(value))
    if isinstance(user, ast.Assign):
        target = user.targets[0]
        return all_traced and isinstance(target, ast.Tuple) and not any(isinstance(e, ast.Starred) for e in target.elts)
    if isinstance(user, ast.Call):
        return all(
            isinstance(result, Traced) and result.op in _TAKING_PROXIES and result.site.node is user
            for result in region.frame.values(user)
        )
    if isinstance(user, (ast.Subscript, ast.Attribute)):
        return (
            isinstance(user.ctx, ast.Load)
            and bool(results := region.frame.values(user))
            and all(isinstance(r, Traced) for r in results)
        )
    return isinstance(user, (ast.List, ast.Dict, ast.Tuple)) and all(isinstance(value, Collection) for value in values)
