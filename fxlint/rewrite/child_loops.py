"""Pins a loop over a module's own children to the children that it has now, by name."""

from __future__ import annotations

import ast

from fxlint.budget import MAX_LISTED_CHILDREN
from fxlint.findings import Declined, Fix
from fxlint.knowledge import libraries
from fxlint.program.classes import Class, last_name, self_name
from fxlint.program.dataflow import reads_after, scope_names
from fxlint.program.definitions import Value
from fxlint.program.escapes.touches import CHANGES, Act, Touch
from fxlint.rewrite import constructors, proofs, torchscript
from fxlint.rewrite.changes import Code, Moved, Part, Restate, tuple_of
from fxlint.rewrite.child_views import needs_iterator
from fxlint.rewrite.draft import first_free, quoted, snake_case
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.trace import tree
from fxlint.trace.conditions import ALWAYS
from fxlint.trace.record import ChildLoop, Trace, TypeTest
from fxlint.trace.types import matches_when_running
from fxlint.trace.values import Module, is_none, options, text_of

_BACK_DOORS = ("_modules", "__dict__", "__delattr__", "__setattr__")
_OF_CHILDREN = libraries.CHILD_VIEWS | {"__getattribute__"}
_SCALARS = ("int", "float", "bool", "str")


def pin(trace: Trace, loop: ChildLoop, swapped: list[TypeTest]) -> Fix:
    """`swapped` are the type tests in the loop's function whose answer sharding or pipelining changes."""
    return _Pinner(trace, loop, swapped).fix()


class _Pinner:
    def __init__(self, trace: Trace, loop: ChildLoop, swapped: list[TypeTest]) -> None:
        self.trace, self.site, self.module, self.swapped = trace, loop.site, loop.module, swapped
        node, function = loop.site.node, loop.site.frame.function
        if not (function and function.owner and isinstance(node, ast.expr)):
            raise Declined("the loop is not in a method of the module")
        self.place = Place(trace, loop.site)
        self.draft, self.file = self.place.draft, self.place.file
        self.node = node.value if isinstance(node, ast.Starred) else node
        self.function, self.owner = function, function.owner
        self.this = self_name(function.node) or "self"
        self.view = last_name(self.node)
        self.is_deep = self.view in ("modules", "named_modules")
        self.needs_iterator = needs_iterator(self.draft.symbols, loop.site.frame, self.node, self.this)
        self.hosts = constructors.hosts(self.draft, self.owner)
        self.classes = list(
            dict.fromkeys(c for h in self.hosts for c in (h, *self.draft.symbols.subclasses(h, h.scope)))
        )

    def fix(self) -> Fix:
        self.check_children_are_settled()
        torchscript.may_reject(self.place, "cannot compile a loop over children that are pinned by name")
        if self.is_deep:
            self.draft.risks.append("modules that are added or replaced further down will be missed")
        if self.module.lineage & libraries.CONTAINERS:
            self.draft.risks.append("members that are added to the container after construction will be left out")
        children = self.known_children()
        tests = self.type_tests()
        if children is None:
            self.pin_by_recorded_names(tests)
        else:
            self.pin_by_listing(children, tests)
        self.draft.claim(self.owner.scope, f"{self.owner.name} children")
        return self.draft.fix("Pin the children by name")

    @property
    def shape(self) -> str:
        if self.view in ("items", "named_children", "named_modules"):
            return "items"
        is_counted = isinstance(user := syntax.parent(self.file, self.node), ast.Call) and last_name(user) == "len"
        is_dict = (
            is_counted
            or self.view == "_modules"
            or (self.view == self.this and libraries.MODULE_DICT in self.module.lineage)
        )
        return "keys" if is_dict or self.view == "keys" else "values"

    def check_children_are_settled(self) -> None:
        constructors.check_runs_first(self.draft, self.function, [self.trace], in_subclasses=True)
        for member in (each for host in self.hosts for each in self.draft.symbols.family(host)):
            if own := sorted(_OF_CHILDREN.intersection(member.bindings)):
                raise Declined(f"`{member.name}.{own[0]}` decides which children there are")
        for host in self.hosts:
            usage = self.draft.objects(host)
            for change in usage.after_construction(usage.of(*CHANGES), self.draft.symbols.family(host)):
                self.check_is_no_child(change)

    def check_is_no_child(self, change: Touch) -> None:
        if torchscript.type_of_literal(change.value) in _SCALARS or (
            change.act is Act.SET and not self.may_be_child(change.name)
        ):
            return
        is_layer = isinstance(change.value, ast.Call) and last_name(change.value)[:1].isupper()
        if not self.held(change.name) and (is_layer or change.method):
            raise Declined(f"{proofs.who(change)} changes the children after construction")
        self.draft.risks.append(
            f"{proofs.who(change)} changes `{change.name or '...'}` after construction, which may be a child"
        )

    def held(self, name: str | None) -> list[Value]:
        held = [self.trace.models.instance(cls).root.attrs.get(name or "") for cls in self.classes]
        return [option for value in held if value for option in options(value)]

    def may_be_child(self, name: str | None) -> bool:
        values = self.held(name)
        return not values or any(is_none(v) or isinstance(v, Module) or tree.may_be_module(v) for v in values)

    def known_children(self) -> dict[str, list[Module]] | None:
        """The children by name, with their instance in each class, if these are the same for all arguments."""
        if self.is_deep:
            return None
        found: dict[str, list[Module]] = {}
        for cls in self.classes:
            built = self.trace.models.instance(cls)
            entries = tree.child_table(built.conditions, built.root).entries
            names = [text_of(entry.key) or "" for entry in entries]
            unsure = any(tree.may_be_module(v) for held in built.root.attrs.values() for v in options(held))
            exact = all(e.when == ALWAYS and not e.repeated and isinstance(e.value, Module) for e in entries)
            distinct = len({entry.value for entry in entries}) == len(entries) <= MAX_LISTED_CHILDREN
            passed_in = sum(
                isinstance(e.value, Module) and bool(e.value.arguments is None or e.value.arguments.open)
                for e in entries
            )
            unsure = unsure or _may_change_children_unseen(cls, built.root)
            if unsure or not (exact and distinct and cls.is_fully_known and entries) or passed_in > 1:
                return None
            if not all(name.isidentifier() for name in names) or (found and names != list(found)):
                return None
            for name, entry in zip(names, entries, strict=True):
                found.setdefault(name, []).extend(v for v in options(entry.value) if isinstance(v, Module))
        return found

    def type_tests(self) -> list[TypeTest]:
        """The swapped tests, one for each place. Each must be of a child in a variable, against global classes."""
        if not all(map(self.is_of_a_child, self.swapped)):
            raise Declined("the loop tests the type of something that is not one of the children")
        tests = list({test.site.node: test for test in self.swapped}.values())
        for test in tests:
            call = test.site.node
            if not (isinstance(call, ast.Call) and isinstance(call.args[0], ast.Name)) or any(
                name.id in self.site.frame.locals for name in syntax.names_in(call.args[1], ast.Load)
            ):
                raise Declined("the type test in the loop cannot be settled in `__init__`")
        return tests

    def is_of_a_child(self, test: TypeTest) -> bool:
        owner = test.site.frame.owner
        if not isinstance(owner, Module):
            return False
        if self.is_deep:
            return any(test.value is module for module in tree.descendants(owner))
        entries = tree.child_table(self.trace.conditions, owner).entries
        return is_none(test.value) or any(test.value in options(entry.value) for entry in entries)

    def sole_filter(self, tests: list[TypeTest]) -> ast.If | None:
        """The `if` that makes up the whole loop and only tests the child's type."""
        loop = syntax.parent(self.file, self.node)
        branch = loop.body[0] if isinstance(loop, ast.For) and len(loop.body) == 1 else None
        if not (isinstance(branch, ast.If) and len(tests) == 1 and branch.test is tests[0].site.node):
            return None
        assert isinstance(loop, ast.For) and isinstance(branch.test, ast.Call)
        variables = [name.id for name in syntax.names_in(loop.target, ast.Store)]
        # Filtering the loop changes what its variables hold afterwards.
        is_read_later = any(read.id in variables for read in reads_after(self.file, loop))
        if self.shape == "keys" or variables[-1:] != [last_name(branch.test.args[0])] or is_read_later:
            return None
        return None if branch.orelse else branch

    def unwrap(self, branch: ast.If) -> None:
        self.draft.add(Restate(self.file, [branch], Moved(self.file, branch.body, with_comments=True)))

    def pin_by_listing(self, children: dict[str, list[Module]], tests: list[TypeTest]) -> None:
        matching = {}
        for test in tests:
            answers = {name: {matches_when_running(m, test.classes) for m in found} for name, found in children.items()}
            if any(answer not in ({True}, {False}) for answer in answers.values()):
                self.pin_by_recorded_names(tests)
                return
            matching[test.site.node] = [name for name, answer in answers.items() if answer == {True}]
        names = list(children)
        if branch := self.sole_filter(tests):
            names = matching[branch.test]
            self.unwrap(branch)
        else:
            for call, found in matching.items():
                assert isinstance(call, ast.Call)
                among: list[Part] = [f"{self.this}.{name}" for name in found]
                comparison = ("$0 is $1", among[0]) if len(found) == 1 else ("$0 in $1", tuple_of(among))
                self.place.replace(call, Code(comparison[0], call.args[0], comparison[1]))
        shape = {"values": "{this}.{name}", "keys": "{key}", "items": "({key}, {this}.{name})"}[self.shape]
        self.replace_view(
            tuple_of([shape.format(this=self.this, name=n, key=quoted(self.place.scope, n)) for n in names])
        )

    def pin_by_recorded_names(self, tests: list[TypeTest]) -> None:
        source = "named_modules" if self.is_deep else "named_children" if "children" in self.view else None
        used = {n.id for n in syntax.walk(self.function.node) if isinstance(n, ast.Name)} - {"name"}
        name = first_free(["name"], used.__contains__)
        fetch = (
            f"{self.this}.get_submodule({name})"
            if self.is_deep
            else f"{self.place.builtin('getattr')}({self.this}, {name})"
        )
        branch = self.sole_filter(tests)
        for test in tests:
            call = test.site.node
            assert isinstance(call, ast.Call)
            recorded = self.record(source or "named_children", call.args[1])
            if branch:
                self.unwrap(branch)
            else:
                self.place.replace(call, Code(f"$0 in [{fetch} for {name} in {recorded}]", call.args[0]))
        if not branch:
            recorded = self.record(source, None)
        element = fetch if self.shape == "values" else f"({name}, {fetch})"
        self.replace_view(recorded if self.shape == "keys" else f"[{element} for {name} in {recorded}]")

    def record(self, source: str | None, classes: ast.expr | None) -> str:
        """Keep the names at the end of each constructor, and return the attribute that holds them."""
        tested = last_name(getattr(classes, "elts", [classes])[-1]) if classes else ""
        kind = snake_case(tested) or ("module" if source == "named_modules" else "child")
        attribute = self.draft.attribute_name(self.owner, [f"_{kind}_names"])

        def statement(own: str) -> Part:
            if source is None:
                return f"{own}.{attribute} = tuple({own}._modules)"
            if classes is None:
                return f"{own}.{attribute} = tuple(name for name, _ in {own}.{source}())"
            names = f"name for name, child in {own}.{source}() if isinstance(child, $0)"
            return Code(f"{own}.{attribute} = tuple({names})", Moved(self.file, [classes]))

        for cls in self.classes:
            if cls in self.hosts or cls.own_method("__init__") or len(cls.bases) > 1:
                self.check_visible(cls, classes)
                constructors.append_to_init(self.draft, cls, statement)
        return f"{self.this}.{attribute}"

    def check_visible(self, cls: Class, classes: ast.expr | None) -> None:
        initializer = constructors.constructor_of(cls)
        for builtin in ("tuple", "isinstance")[: 1 + bool(classes)]:
            self.draft.builtin(cls.scope, builtin, initializer)
        if classes:
            for name in syntax.names_in(classes, ast.Load):
                here, there = (self.draft.symbols.lookup(scope, name.id) for scope in (cls.scope, self.owner.scope))
                is_same = here is not None and getattr(here, "name", None) == getattr(there, "name", None)
                if not is_same or name.id in scope_names(initializer):
                    raise Declined(f"`{name.id}` is not known in the constructor of `{cls.name}`")

    def replace_view(self, code: Part) -> None:
        self.place.replace(self.node, Code("iter($0)", code) if self.needs_iterator else code)


def _may_change_children_unseen(cls: Class, built: Module) -> bool:
    """Whether construction deletes attributes, edits `_modules` or hands the module to other code."""
    for method in (m for base in cls.mro for m in base.methods if m.name == "__init__" or m in built.built_by):
        for node in syntax.walk(method):
            if isinstance(node, ast.Delete) and not all(isinstance(target, ast.Name) for target in node.targets):
                return True
            if isinstance(node, ast.Attribute) and node.attr in _BACK_DOORS:
                return True
            if isinstance(node, ast.Call) and last_name(node) not in ("super", "__init__", "hasattr", "getattr"):
                given = [*node.args, *(keyword.value for keyword in node.keywords)]
                if any(isinstance(each, ast.Name) and each.id == self_name(method) for each in given):
                    return True
    return False
