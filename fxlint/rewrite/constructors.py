"""Adds statements to the end of a class's `__init__`, and checks that every object will have run them."""

import ast
from collections import defaultdict
from collections.abc import Callable, Sequence

from fxlint.findings import Declined
from fxlint.knowledge import libraries
from fxlint.program import dataflow
from fxlint.program.binding import parameters_by_name
from fxlint.program.classes import Class, decorator_names, last_name, self_name
from fxlint.program.definitions import Function
from fxlint.program.hints import read_hint
from fxlint.rewrite import proofs
from fxlint.rewrite.changes import Append, Code, Insert, Part
from fxlint.rewrite.draft import Draft, quoted
from fxlint.source import syntax
from fxlint.trace.record import ChildLoop, Trace

_PLAIN_BASES = libraries.PLAIN_BASES | {libraries.MODULE}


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
    for loop in (loop for trace in traces for loop in trace.all(ChildLoop)):
        if loop.module.cls and cls in loop.module.cls.mro:
            row = loop.site.span.start.row
            raise Declined(f"the loop over the children at line {row} would visit a new one; pin that loop first")
    for host in hosts(draft, cls):
        if host.lineage & libraries.CONTAINERS:
            raise Declined(f"`{host.name}` is a container, so a new child would become one of its members")
        draft.check(proofs.adds_child, host)


def check_runs_first(draft: Draft, method: Function, traces: Sequence[Trace], *, in_subclasses: bool = False) -> None:
    """What `__init__` adds at its end must exist whenever `method` runs. Subclasses may add to it in turn."""
    assert method.owner
    for host in hosts(draft, method.owner):
        if runs_during_construction(method, traces, (), ()):
            raise Declined(f"`{method.name}` also runs during construction")
        draft.check(_check_constructors, host, method, in_subclasses)


def _check_constructors(draft: Draft, host: Class, method: Function, in_subclasses: bool) -> None:
    family = draft.symbols.family(host)
    if runs_during_construction(method, (), family if in_subclasses else host.mro, family):
        raise Declined(f"`{method.name}` also runs during construction")
    if skipping := skipping_subclasses(draft, host):
        raise Declined(f"`{skipping[0].name}.__init__` does not call `{host.name}.__init__`")


def runs_during_construction(
    method: Function, traces: Sequence[Trace], constructed: Sequence[Class], family: Sequence[Class]
) -> bool:
    is_seen = any(method.node in module.built_by for trace in traces for module in trace.modules)
    return is_seen or method.name in _run_by_constructors(constructed, family)


def skipping_subclasses(draft: Draft, cls: Class) -> list[Class]:
    """Those that can be built without the constructor of `cls`."""
    return [each for each in draft.symbols.subclasses(cls, cls.scope) if not _reaches(each, each, cls)]


def _reaches(built: Class, start: Class, wanted: Class) -> bool:
    """Whether the construction of `built`, from `start` on, is certain to get to `wanted`."""
    for cls in built.mro[built.mro.index(start) :]:
        if cls is wanted:
            return True
        initializer = cls.own_method("__init__")
        if initializer is None and "dataclass" in map(last_name, cls.node.decorator_list) and cls.takes_its_fields:
            initializer = cls.method("__post_init__")
        elif initializer is None:
            continue
        body = initializer.node.body if initializer and isinstance(initializer.node, ast.FunctionDef) else []
        return any(_reaches(built, following, wanted) for following in _constructors_called(built, cls, body))
    return False


def _constructors_called(built: Class, cls: Class, body: list[ast.stmt]) -> list[Class]:
    later = built.mro[built.mro.index(cls) + 1 :]
    names, found = [cls.name, *(each.name for each in later)], []
    for call in (node for statement in body for node in dataflow.own_nodes(statement) if isinstance(node, ast.Call)):
        if isinstance(call.func, ast.Attribute) and call.func.attr == "__init__":
            base = call.func.value
            if isinstance(base, ast.Call) and last_name(base) == "super":
                skipped = last_name(base.args[0]) if base.args else cls.name
                found += later[names.index(skipped) :][:1] if skipped in names else []
            else:
                found += [each for each in later if each.name == last_name(base)]
    return found


def _run_by_constructors(constructed: Sequence[Class], family: Sequence[Class]) -> set[str]:
    """The methods that constructors may call on `self`, whichever class of the family defines them."""
    pending = [method for cls in constructed for method in cls.methods if method.name.endswith("init__")]
    by_name = defaultdict[str, list[ast.FunctionDef]](list)
    for method in (method for cls in family for method in cls.methods):
        by_name[method.name].append(method)
    names: set[str] = set()
    for method in pending:
        this = self_name(method)
        callees = [node.func for node in dataflow.own_nodes(ast.Module(method.body, [])) if isinstance(node, ast.Call)]
        called = {"forward" for each in callees if isinstance(each, ast.Name) and each.id == this}
        called |= {e.attr for e in callees if isinstance(e, ast.Attribute) and last_name(e.value) in (this, "super")}
        new = {"forward" if name == "__call__" else name for name in called} - names - {"__init__"}
        names |= new
        pending += [each for name in new for each in by_name[name]]
    return names


def is_always_set(cls: Class, name: str, only_own: bool = False) -> bool:
    """Whether every path through one of its constructors gives its objects an attribute."""

    def sets(block: Sequence[ast.stmt], this: str | None) -> bool:
        return any(
            sets(each.body, this) and sets(each.orelse, this) if isinstance(each, ast.If) else _sets(each, this, name)
            for each in block
        )

    methods = [method for base in cls.mro[: only_own or None] for method in base.methods if method.name == "__init__"]
    return any(sets(method.body, self_name(method)) for method in methods)


def _sets(statement: ast.stmt, this: str | None, name: str) -> bool:
    if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
        return last_name(call).startswith("register_") and getattr(next(iter(call.args), None), "value", None) == name
    is_assignment = isinstance(statement, (ast.Assign, ast.AnnAssign)) and statement.value
    stored = (n for n in syntax.walk(statement) if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store))
    return bool(is_assignment) and any(node.attr == name and last_name(node.value) == this for node in stored)


def constructor_of(cls: Class) -> ast.AST:
    """Where new lines will stand, for the names that they may use."""
    initializer = cls.own_method("__init__")
    return initializer.node if initializer else cls.node


def append_to_init(draft: Draft, cls: Class, statements: Callable[[str], Part]) -> None:
    """`statements` is given the name of `self`."""
    if cls.scope.installed:
        raise Declined(f"`{cls.name}` belongs to an installed package")
    draft.check(proofs.adds_attribute, cls)
    initializer = cls.own_method("__init__")
    if initializer is None:
        (draft.new_constructors.get(cls) or _write_init(draft, cls)).append(statements("self"))
        return
    node = initializer.node
    assert isinstance(node, ast.FunctionDef)
    if any(isinstance(each, ast.Return) for statement in node.body for each in dataflow.own_nodes(statement)):
        raise Declined(f"`{cls.name}.__init__` can return early")
    draft.add(Append(cls.scope.file, node, statements(self_name(node) or "self")))


def _write_init(draft: Draft, cls: Class) -> list[Part]:
    if cls.is_record or cls.bindings.get("__init__"):
        raise Declined(f"the constructor of `{cls.name}` is generated")
    first = cls.methods[0] if cls.methods and cls.methods[0] in cls.node.body else cls.node.body[-1]
    draft.claim(cls.scope, f"{cls.name}.__init__")
    parameters, arguments = _inherited_signature(draft, cls)
    body = draft.new_constructors[cls] = [f"super().__init__({', '.join(arguments)})"]
    method = Code(f"def __init__({', '.join(['self', *parameters])}) -> None:\n\t$0", body)
    draft.add(Insert(cls.scope.file, first, method, gap=1))
    return body


def _inherited_signature(draft: Draft, cls: Class) -> tuple[list[str], list[str]]:
    """The parameters of a constructor that only hands on to its base, and the arguments that it passes."""
    inherited = cls.method("__init__")
    catch_all = (["*args", "**kwargs"], ["*args", "**kwargs"])
    # Under multiple inheritance, a subclass can put another constructor next in line.
    if any(len(subclass.bases) > 1 for subclass in draft.symbols.subclasses(cls, cls.scope)):
        return catch_all
    if inherited is None:
        return ([], []) if cls.is_fully_known and cls.lineage <= _PLAIN_BASES else catch_all
    is_decorated = inherited.owner and inherited.owner.node.decorator_list
    return (None if is_decorated else _mirrored(draft, inherited, cls)) or catch_all


def _mirrored(draft: Draft, constructor: Function, user: Class) -> tuple[list[str], list[str]] | None:
    """Its parameters as they can be written in `user`, and the arguments that hand them on."""
    signature = constructor.node.args
    own = list(parameters_by_name(signature).values())[1:]
    written = parameters_for(draft, constructor, user, [each.node.arg for each in own])
    # A decorator may supply arguments of its own in place of the defaults.
    if (
        written is None
        or signature.vararg
        or signature.kwarg
        or constructor.scope.installed
        or decorator_names(constructor.node)
    ):
        return None
    parameters, arguments = [], []
    for (parameter, default), text in zip(own, written, strict=True):
        if not isinstance(default.operand if isinstance(default, ast.UnaryOp) else default, ast.Constant | None):
            return None
        by_name = parameter in signature.kwonlyargs
        if by_name and "*" not in parameters:
            parameters.append("*")
        parameters.append(f"{text}{' = ' if ':' in text else '='}{_literal(user, default)}" if default else text)
        arguments.append(f"{parameter.arg}={parameter.arg}" if by_name else parameter.arg)
    return parameters, arguments


def parameters_for(draft: Draft, function: Function, user: Class, names: Sequence[str]) -> list[str] | None:
    """Some of a function's parameters as they can be written in a method beside `user`, without their defaults."""
    # In a class, a name with two leading underscores is another name.
    if any(name == "self" or name.startswith("__") for name in names):
        return None
    own = parameters_by_name(function.node.args)
    hints = (read_hint(draft.symbols, own[name].node.annotation, function.scope) for name in names)
    annotations = (draft.annotation(user.scope, hint, user.node) for hint in hints)
    return [f"{name}: {each}" if each else name for name, each in zip(names, annotations, strict=True)]


def _literal(user: Class, node: ast.expr) -> str:
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return quoted(user.scope, getattr(node, "value", "")) if is_text else ast.unparse(node)
