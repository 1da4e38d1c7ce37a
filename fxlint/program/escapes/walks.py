"""Proves that a walk over modules does nothing with a further one, which has no state and is of a new class."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from fxlint.budget import MAX_CALLEE_DEPTH
from fxlint.knowledge import libraries
from fxlint.program.binding import bind_call
from fxlint.program.classes import Class, last_name
from fxlint.program.escapes.expressions import tested_classes
from fxlint.program.escapes.meanings import Code, Meanings
from fxlint.program.escapes.touches import Touch
from fxlint.program.symbols import Symbols
from fxlint.program.usage.calls import resolved
from fxlint.source import syntax
from fxlint.source.scope import Scope

_OF_ANY_MODULE = libraries.MODULE_METHODS | {"training", "_modules"}
_IDLE_METHODS = (libraries.MODULE_METHODS_RETURNING_SELF - {"apply"}) | {"zero_grad", "share_memory"}
_OF_STATE = ("parameters", "named_parameters", "buffers", "named_buffers")


def is_blind(symbols: Symbols, walk: Touch) -> bool:
    """Raises Exhausted."""
    return isinstance(walk.node, ast.expr) and _Proof(symbols, walk.scope).of_view(walk.node)


class _Proof:
    """`names` are the variables that hold the new module or its name."""

    def __init__(self, symbols: Symbols, scope: Scope, entered: tuple[ast.AST, ...] = ()) -> None:
        self._symbols, self._scope, self._entered = symbols, scope, entered

    def of_view(self, view: ast.expr) -> bool:
        file = self._scope.file
        if isinstance(view, ast.Call) and last_name(view) == "apply":
            return len(view.args) == 1 and self._of_callee(view.args[0], ast.Call(view.args[0], [view], []), [view])
        loop = syntax.parent(file, view)
        if isinstance(loop, ast.Call) and last_name(loop) in ("list", "tuple", "reversed"):
            loop = syntax.parent(file, loop)
        if not isinstance(loop, (ast.For, ast.comprehension)):
            return isinstance(loop, ast.Call) and last_name(loop) == "next"  # The first stays the first.
        names = {name.id for name in syntax.names_in(loop.target, ast.Store)}
        if isinstance(loop, ast.For):
            function = next((e for e in syntax.ancestors(file, loop) if isinstance(e, ast.FunctionDef)), file.tree)
            later = (
                n for n in syntax.names_in(function, ast.Load) if n.id in names and syntax.start(n) > syntax.end(loop)
            )
            return self._is_idle(loop.body, names) and all(self._is_rebound(each) for each in later)
        loops: list[ast.comprehension] = getattr(syntax.parent(file, loop), "generators", [])
        if any(self._is_false(test, names) for test in loop.ifs[:1]):
            return True
        following = loops[loops.index(loop) + 1 :][:1]
        return all(self._is_harmless(t, names) for t in loop.ifs) and any(_is_state(e.iter, names) for e in following)

    def _is_rebound(self, name: ast.Name) -> bool:
        """Whether a read after the loop lies in another loop over the same variable."""
        around = syntax.ancestors(self._scope.file, name)
        loops = [loop for each in around for loop in getattr(each, "generators", [each]) if hasattr(loop, "iter")]
        return any(name.id == each.id for loop in loops for each in syntax.names_in(loop.target, ast.Store))

    def _is_idle(self, block: Sequence[ast.stmt], names: set[str]) -> bool:
        for statement in block:
            if isinstance(statement, ast.If):
                test = statement.test
                if (
                    isinstance(test, ast.UnaryOp)
                    and isinstance(test.op, ast.Not)
                    and self._is_false(test.operand, names)
                ):
                    if isinstance(statement.body[-1], (ast.Continue, ast.Return)):
                        return self._is_idle(statement.body, names)
                    is_idle = self._is_idle(statement.body, names)
                elif self._is_false(test, names):
                    is_idle = self._is_idle(statement.orelse, names)
                else:
                    is_idle = self._is_harmless(test, names) and self._is_idle(
                        [*statement.body, *statement.orelse], names
                    )
            elif isinstance(statement, ast.For):
                is_view = last_name(statement.iter) in libraries.CHILD_VIEWS
                is_idle = _is_state(statement.iter, names) or (is_view and self.of_view(statement.iter))
            elif isinstance(statement, ast.Expr):
                call = statement.value
                is_idle = isinstance(call, ast.Constant) or (
                    isinstance(call, ast.Call) and self._is_idle_call(call, names)
                )
            elif isinstance(statement, ast.Assign):
                is_idle = self._is_class_name(statement, names)
            else:
                is_bare = isinstance(statement, ast.Return) and statement.value is None and bool(self._entered)
                is_idle = is_bare or isinstance(statement, (ast.Pass, ast.Continue))
            if not is_idle:
                return False
        return True

    def _is_class_name(self, statement: ast.Assign, names: set[str]) -> bool:
        """`kind = type(module).__name__`, after which `kind` is one of the names."""
        target = statement.targets[0]
        if isinstance(target, ast.Name) and last_name(statement.value) == "__name__":
            names.add(target.id)
            return True
        return False

    def _is_idle_call(self, call: ast.Call, names: set[str]) -> bool:
        given = [*call.args, *(each.value for each in call.keywords)]
        own = [each for each in given if isinstance(each, ast.Name) and each.id in names]
        if not all(self._is_harmless(each, names) for each in given):
            return False
        if isinstance(call.func, ast.Attribute) and getattr(call.func.value, "id", "") in names:
            return call.func.attr in _IDLE_METHODS
        return bool(own) and self._of_callee(call.func, call, own)

    def _of_callee(self, callee: ast.expr, call: ast.Call, own: Sequence[ast.expr]) -> bool:
        for code in list(Meanings(self._symbols, self._scope.root).called(self._scope, callee)):
            if not (isinstance(code, Code) and len(self._entered) < MAX_CALLEE_DEPTH):
                return False
            given = bind_call(code.node.args, call, code.skipped).given
            names = {name for name, each in given.items() if each in own}
            body = code.node.body if isinstance(code.node, ast.FunctionDef) else [ast.Expr(code.node.body)]
            inner = _Proof(self._symbols, code.scope, (*self._entered, code.node))
            if code.node not in self._entered and not (names and inner._is_idle(body, names)):
                return False
        return True

    def _is_false(self, test: ast.expr, names: set[str]) -> bool:
        if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or):
            return all(self._is_false(each, names) for each in test.values)
        if isinstance(test, ast.BoolOp):
            first = next((each for each in test.values if not self._is_harmless(each, names)), None)
            return any(
                self._is_false(each, names) for each in test.values[: test.values.index(first) + 1 if first else None]
            )
        if tested := [each for name in names for each in tested_classes(test, name)]:
            return all(map(self._is_another_class, tested))
        if isinstance(test, ast.Call) and last_name(test) == "hasattr" and len(test.args) == 2:
            asked = syntax.text_in(test.args[1])
            return (
                last_name(test.args[0]) in names
                and asked is not None
                and asked not in _OF_ANY_MODULE
                and asked[0] != "_"
            )
        if not (isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Eq, ast.In))):
            return False
        is_name = getattr(test.left, "id", "") in names or last_name(test.left) in ("__name__", "_get_name")
        listed = getattr(test.comparators[0], "elts", test.comparators if isinstance(test.ops[0], ast.Eq) else None)
        return (
            is_name and listed is not None and all(syntax.text_in(each) not in (None, "Sequential") for each in listed)
        )

    def _is_another_class(self, node: ast.expr) -> bool:
        """A fix may also turn one container into another."""
        value = resolved(self._symbols, self._scope, node)
        if isinstance(value, Class):
            return "typing.Protocol" not in value.lineage
        name = getattr(value, "name", "")
        is_library = name.startswith(("torch.", "torchrec."))
        return is_library and name not in (libraries.MODULE, *libraries.CONTAINERS)

    def _is_harmless(self, node: ast.expr, names: set[str]) -> bool:
        """Whether evaluating it for the new module can neither fail nor leave a trace."""
        for each in syntax.walk(node):
            is_about_it = any(type(n) is ast.Name and n.id in names for n in syntax.walk(each))
            if isinstance(each, ast.Call) and last_name(each) not in _HARMLESS_CALLS:
                return False
            if (
                isinstance(each, ast.Attribute)
                and is_about_it
                and each.attr not in (*_HARMLESS_CALLS, "training", "__class__", "__name__")
            ):
                return False
            if isinstance(each, (ast.Subscript, ast.NamedExpr)) and is_about_it:
                return False
        return True


_HARMLESS_CALLS = ("isinstance", "hasattr", "type", "any", "all", "startswith", "endswith", "find", "lower")


def _is_state(listed: ast.expr, names: set[str]) -> bool:
    method = listed.func if isinstance(listed, ast.Call) else None
    return isinstance(method, ast.Attribute) and method.attr in _OF_STATE and getattr(method.value, "id", "") in names
