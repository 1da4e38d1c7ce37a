"""Adds statements to the end of a class's `__init__`, writing the method if there is none."""

import ast
import re
from collections.abc import Callable, Sequence

from fxlint.findings import Declined
from fxlint.knowledge import libraries
from fxlint.program.classes import Class, self_name
from fxlint.program.definitions import Function
from fxlint.program.hints import read_hint
from fxlint.rewrite import text
from fxlint.rewrite.draft import Draft
from fxlint.source import syntax
from fxlint.trace.record import ChildLoop, Trace

Lines = Callable[[str], Sequence[str]]
"""The statements to add, given the name of `self`. A leading tab stands for one level of indentation."""

_CHILD_VIEWS = re.compile(r"\bself\.(children\(|named_children\(|_modules\b(?!\[))")
_PLAIN_BASES = libraries.PLAIN_BASES | {libraries.MODULE}


def family(draft: Draft, cls: Class) -> list[Class]:
    """A class, its subclasses in the project, and the bases of all of them."""
    below = draft.symbols.subclasses(cls, cls.scope)
    return list(dict.fromkeys(member for each in (cls, *below) for member in each.mro))


def hosts(draft: Draft, cls: Class) -> list[Class]:
    """The classes whose constructors must provide what a method of `cls` uses: for a mixin, those that mix it in."""
    if cls.is_module:
        return [cls]
    modules = [each for each in draft.symbols.subclasses(cls, cls.scope) if each.is_module]
    found = [each for each in modules if not any(other in each.mro[1:] for other in modules)]
    if not found:
        raise Declined(f"no module class that mixes in `{cls.name}` was found")
    return found


def check_new_child(draft: Draft, cls: Class, traces: Sequence[Trace]) -> None:
    """A new child must not show up in anything that goes through the children."""
    for host in hosts(draft, cls):
        if host.lineage & libraries.CONTAINERS:
            raise Declined(f"`{host.name}` is a container, so a new child would become one of its members")
    for loop in (loop for trace in traces for loop in trace.all(ChildLoop)):
        if loop.module.cls and cls in loop.module.cls.mro:
            row = loop.site.span.start.row
            raise Declined(f"the loop over the children at line {row} would visit a new one; pin that loop first")
    for member in family(draft, cls):
        for method in member.methods:
            runs_earlier = method.name == "__init__" and member in cls.mro
            if not runs_earlier and not member.scope.installed and _CHILD_VIEWS.search(member.scope.file.code(method)):
                raise Declined(f"`{member.name}.{method.name}` goes through the children, and would meet a new one")


def check_runs_first(draft: Draft, method: Function, traces: Sequence[Trace]) -> None:
    """What `__init__` adds at its end must exist whenever `method` runs."""
    assert method.owner
    for trace in traces:
        for module in trace.modules:
            if method.node in module.built_by:
                raise Declined(f"`{method.name}` also runs during construction")
    for host in hosts(draft, method.owner):
        for subclass in draft.symbols.subclasses(host, host.scope):
            own = subclass.own_method("__init__")
            chains = rf"super\((\w+, *\w+)?\)\.__init__|\b({'|'.join(c.name for c in subclass.mro[1:])})\.__init__"
            if own and not re.search(chains, subclass.scope.file.code(own.node)):
                raise Declined(f"`{subclass.name}.__init__` does not call `{host.name}.__init__`")
            skipping = re.search(rf"super\({host.name}, *\w+\)\.__init__", subclass.text)
            if skipping:
                raise Declined(f"`{subclass.name}.__init__` skips `{host.name}.__init__`")


def append_to_init(draft: Draft, cls: Class, lines: Lines) -> None:
    if cls.scope.installed:
        raise Declined(f"`{cls.name}` belongs to an installed package")
    file, initializer = cls.scope.file, cls.own_method("__init__")
    unit = text.indent_unit(file)
    if initializer is None:
        _write_init(draft, cls, [line.replace("\t", unit) for line in lines("self")])
        return
    node = initializer.node
    assert isinstance(node, ast.FunctionDef)
    nested = {n for f in syntax.walk(node) if f is not node and isinstance(f, ast.FunctionDef) for n in syntax.walk(f)}
    if any(isinstance(each, ast.Return) and each not in nested for each in syntax.walk(node)):
        raise Declined(f"`{cls.name}.__init__` can return early")
    if syntax.starts_line(file, node.body[0]):
        indent = text.indentation(file, node.body[0])
    else:
        indent = text.indentation(file, node) + unit
        start = file.span(node.body[0]).start
        gap = len(before := file.lines[start.row - 1][: start.column - 1]) - len(before.rstrip())
        opening = text.insert(file, start, f"\n{indent}")
        draft.edits.append(
            opening._replace(span=opening.span._replace(start=start._replace(column=start.column - gap)))
        )
    added = [indent + line.replace("\t", unit) for line in lines(self_name(node) or "self")]
    draft.edits.append(text.lines_after(file, node.body[-1], added))


def _write_init(draft: Draft, cls: Class, lines: Sequence[str]) -> None:
    if cls.is_record or cls.bindings.get("__init__"):
        raise Declined(f"the constructor of `{cls.name}` is generated")
    file, unit = cls.scope.file, text.indent_unit(cls.scope.file)
    first = cls.methods[0] if cls.methods and cls.methods[0] in cls.node.body else cls.node.body[-1]
    if not syntax.starts_line(file, first):
        raise Declined(f"the body of `{cls.name}` is on one line")
    indent = text.indentation(file, first)
    if not draft.claim(cls.scope, f"{cls.name}.__init__"):
        index = next(
            i
            for i, e in enumerate(draft.edits)
            if e.span.path == file.path and _is_init_of(e.content, cls, e.span.start.row)
        )
        written = draft.edits[index]
        more = "".join(f"{indent}{unit}{line}\n" for line in lines)
        draft.edits[index] = written._replace(content=f"{written.content[:-1]}{more}\n")
        return
    parameters, arguments = _inherited_signature(draft, cls)
    header = text.signature(file, indent, "__init__", ["self", *parameters], "None")
    body = [f"{indent}{unit}{line}" for line in (f"super().__init__({', '.join(arguments)})", *lines)]
    draft.edits.append(text.lines_before(file, first, [*header, *body, ""]))


def _is_init_of(content: str, cls: Class, row: int) -> bool:
    return content.lstrip().startswith("def __init__(") and cls.node.lineno < row <= (cls.node.end_lineno or row)


def _inherited_signature(draft: Draft, cls: Class) -> tuple[list[str], list[str]]:
    """The parameters of a constructor that only hands on to its base, and the arguments that it passes."""
    inherited = cls.method("__init__")
    catch_all = (["*args", "**kwargs"], ["*args", "**kwargs"])
    # Under multiple inheritance, a subclass can put another constructor next in line.
    if any(len(subclass.bases) > 1 for subclass in draft.symbols.subclasses(cls, cls.scope)):
        return catch_all
    if inherited is None:
        return ([], []) if cls.is_fully_known and cls.lineage <= _PLAIN_BASES else catch_all
    return mirrored(draft, inherited, cls, skip=1) or catch_all


def mirrored(draft: Draft, function: Function, user: Class, skip: int = 0) -> tuple[list[str], list[str]] | None:
    """A function's parameters as they can be written beside `user`, and the arguments that hand them on."""
    signature = function.node.args
    positional = (signature.posonlyargs + signature.args)[skip:]
    defaults = [*[None] * len(positional), *signature.defaults][-len(positional) :] if positional else []
    if signature.vararg or signature.kwarg or function.scope.installed:
        return None
    parameters, arguments = [], []
    for parameter, default in zip(positional + signature.kwonlyargs, defaults + signature.kw_defaults, strict=True):
        literal = default.operand if isinstance(default, ast.UnaryOp) else default
        if parameter.arg == "self" or not isinstance(literal, ast.Constant | None):
            return None
        hint = read_hint(draft.symbols, parameter.annotation, function.scope)
        annotation = draft.annotation(user.scope, hint, user.node)
        written = f"{parameter.arg}: {annotation}" if annotation else parameter.arg
        written += f"{' = ' if annotation else '='}{function.scope.file.code(default)}" if default else ""
        by_name = parameter in signature.kwonlyargs
        parameters += ["*"] * (by_name and "*" not in parameters) + [written]
        arguments.append(f"{parameter.arg}={parameter.arg}" if by_name else parameter.arg)
    return parameters, arguments
