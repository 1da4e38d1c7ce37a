"""The class and the method that a construct writes its code into."""

from contextlib import contextmanager
from textwrap import dedent, indent

OTHER_CHILDREN = "OTHER_CHILDREN"
"""`OTHER_CHILDREN[name]` in a method becomes the tuple of the names of the module's other children."""


class ModuleClass:
    def __init__(self, project, stem, layer, children=None, is_mixin=False):
        self.project = project
        self.name = project.fresh(stem)
        self.layer = layer
        self.is_mixin = is_mixin
        self.children = [] if children is None else children
        """The names of an instance's children: one list for a class and its bases."""
        self.base = None
        self.mixins = []
        self.parameters = []
        self.arguments = []
        self.setup = []
        self.methods = []
        project.classes.append(self)

    def ensure_base(self, stem="Backbone"):
        if self.base is None:
            self.base = ModuleClass(self.project, stem, self.project.layer_up_to(self.layer), self.children)
        return self.base

    def add_method(self, text):
        self.methods.append(dedent(text).strip())

    def construction(self):
        return f"{self.name}({', '.join(self.arguments)})"

    def render(self):
        methods = list(self.methods)
        bases = [mixin.name for mixin in self.mixins]
        if not self.is_mixin:
            bases.append(self.base.name if self.base else "nn.Module")
        if self.setup or (self.base and self.base.arguments):
            parameters = ", ".join(["self", *sorted(self.parameters, key=lambda parameter: "=" in parameter)])
            lines = [f"super().__init__({', '.join(self.base.arguments if self.base else [])})", *self.setup]
            methods.insert(0, f"def __init__({parameters}) -> None:\n" + indent("\n".join(lines), "    "))
        body = indent("\n\n".join(methods), "    ")
        for child in self.children:
            others = tuple(other for other in self.children if other != child)
            body = body.replace(f"{OTHER_CHILDREN}[{child}]", repr(others).replace("'", '"'))
        return f"class {self.name}({', '.join(bases)}):\n{body}" if bases else f"class {self.name}:\n{body}"


class Scope:
    """The body of one method. It may always use `batch`, which becomes a parameter if it does."""

    def __init__(self, owner, host=None):
        self.owner = owner
        self.host = host or owner
        """The class whose constructor makes the children: the owner, unless that is a mixin."""
        self.project = owner.project
        self.random = owner.project.random
        self.lines = []
        self._depth = 0

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def emit(self, text):
        self.lines.append(indent(dedent(text).strip(), "    " * self._depth))

    @contextmanager
    def block(self, header):
        self.emit(header)
        self._depth += 1
        yield
        self._depth -= 1

    def variable(self, stem, value):
        name = self.project.fresh(stem)
        self.emit(f"{name} = {value}")
        return name

    def named(self, stem, value):
        """The value in a form that can be read twice."""
        return value if value.isidentifier() else self.variable(stem, value)

    def maybe_named(self, stem, value):
        return self.named(stem, value) if len(value) > 50 or self.chance(0.5) else value

    def define(self, stem, template, wrapped=False):
        return self.project.define(stem, template, self.project.layer_up_to(self.owner.layer), wrapped)

    def setup(self, text):
        self.host.setup.append(dedent(text).strip())

    def attribute(self, stem, value):
        name = self.project.fresh(stem)
        self.setup(f"self.{name} = {value}")
        return f"self.{name}"

    def child_name(self, stem):
        self.host.children.append(self.project.fresh(stem))
        return self.host.children[-1]

    def child(self, stem, value):
        name = self.child_name(stem)
        self.setup(f'self.add_module("{name}", {value})' if self.chance(0.05) else f"self.{name} = {value}")
        return f"self.{name}"

    def buffer(self, stem):
        name = self.project.fresh(stem)
        self.setup(f'self.register_buffer("{name}", torch.tensor([2, 3]))')
        return f"self.{name}"

    def flag(self, stem="enabled"):
        """A constructor flag that is true in the model that `build()` returns."""
        name = self.project.fresh(stem)
        default = self.chance(0.5)
        self.host.parameters.append(f"{name}: bool = {default}")
        if not default:
            self.host.arguments.append(f"{name}=True")
        self.setup(f"self.{name} = {name}")
        return f"self.{name}"

    def finish(self, name, parameters, result):
        self.emit(f"return {result}")
        body = indent("\n".join(self.lines), "    ")
        self.owner.methods.append(f"def {name}({', '.join(['self', *parameters])}):\n{body}")
