"""Where code lives: helper methods, bases, mixins, children and branches, and the shape of the root."""

import re

from differential.constructs import Stage
from differential.parts import bag_collection
from differential.project import TOP_LAYER
from differential.scope import ModuleClass, Scope

METHODS = Stage("method")
"""Each takes an argument, or None, and `fill(scope, argument)`, which writes the code to be placed."""
CHILDREN = Stage("child")
"""The same, for code that calls a lookup. Without one, a child would be a leaf."""
ROOTS = Stage("root")


def _write_method(inner, name, argument, fill):
    """Write the method, and return the arguments of a call to it."""
    parameter = inner.project.fresh("given_value") if argument else None
    result = fill(inner, parameter)
    parameters = {parameter: argument} if argument else {}
    if re.search(r"\bbatch\b", "\n".join([*inner.lines, result])):
        parameters["batch: Batch"] = "batch"
    inner.finish(name, list(parameters), result)
    if inner.chance(0.25):
        return ", ".join(f"{name.partition(':')[0]}={value}" for name, value in parameters.items())
    return ", ".join(parameters.values())


def _call_method(inner, argument, fill):
    name = inner.project.fresh(inner.pick("_prepare", "encode", "_run_stage"))
    return f"self.{name}({_write_method(inner, name, argument, fill)})"


@METHODS.harmless(3)
def helper_method(scope, argument, fill):
    return _call_method(Scope(scope.owner, scope.host), argument, fill)


@METHODS.harmless()
def base_class_method(scope, argument, fill):
    return _call_method(Scope(scope.host.ensure_base()), argument, fill)


@METHODS.harmless()
def mixin_method(scope, argument, fill):
    layer = scope.project.layer_up_to(scope.host.layer)
    mixin = ModuleClass(scope.project, "FeatureMixin", layer, scope.host.children, is_mixin=True)
    scope.host.mixins.append(mixin)
    return _call_method(Scope(mixin, scope.host), argument, fill)


def _tower(scope, method, argument, fill):
    tower = ModuleClass(scope.project, "Tower", scope.project.layer_up_to(scope.owner.layer))
    arguments = _write_method(Scope(tower), method, argument, fill)
    return tower.construction(), arguments


@CHILDREN.harmless(4)
def child_forward(scope, argument, fill):
    tower, arguments = _tower(scope, "forward", argument, fill)
    return f"{scope.child('tower', tower)}({arguments})"


@CHILDREN.harmless()
def child_method(scope, argument, fill):
    tower, arguments = _tower(scope, "embed", argument, fill)
    return f"{scope.child('tower', tower)}.embed({arguments})"


@CHILDREN.harmless()
def child_in_container(scope, argument, fill):
    tower, arguments = _tower(scope, "forward", argument, fill)
    towers = scope.child("towers", f'nn.ModuleDict({{"main": {tower}}})')
    return f'{towers}["main"]({arguments})'


def configuration_branch(scope, argument, fill):
    """The arm that is not taken does nothing, so no defect can hide there."""
    scope.project.constructs.append("configuration_branch")
    value = scope.variable("current", argument)
    with scope.block(f"if {scope.flag()}:"):
        scope.emit(f"{value} = {fill(scope, value)}")
    return value


def _finish_forward(scope, logits):
    scope.emit(f"logits = {logits}")
    scope.finish("forward", ["batch: Batch"], "logits.square().mean(), logits")


@ROOTS.harmless(5)
def plain_model(scope, write_logits):
    _finish_forward(scope, write_logits(scope))
    return scope.owner


@ROOTS.harmless()
def super_forward(scope, write_logits):
    base = Scope(scope.owner.ensure_base())
    _finish_forward(base, write_logits(base))
    scope.emit("loss, logits = super().forward(batch)")
    scope.finish("forward", ["batch: Batch"], "loss * 0.5, logits")
    return scope.owner


@ROOTS.harmless()
def template_method(scope, write_logits):
    base = Scope(scope.owner.ensure_base())
    _finish_forward(base, "self.score(batch)")
    base.owner.add_method("def score(self, batch: Batch) -> torch.Tensor:\n    raise NotImplementedError")
    scope.finish("score", ["batch: Batch"], write_logits(scope))
    return scope.owner


@ROOTS.harmless(3)
def training_wrapper(scope, write_logits):
    """The wrapper knows its model only by a base class, which may have a second, clean subclass."""
    project, wrapper = scope.project, scope.owner
    model = Scope(ModuleClass(project, "Ranker", TOP_LAYER))
    other = Scope(ModuleClass(project, "Baseline", TOP_LAYER)) if scope.chance(0.5) else None
    interface = ModuleClass(project, "Predictor", project.layer_up_to(TOP_LAYER), model.owner.children)
    interface.add_method("def predict(self, batch: Batch) -> torch.Tensor:\n    raise NotImplementedError")
    interface.add_method("""
        def loss(self, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
            return (logits.squeeze(1) - batch.labels).square().mean()
    """)
    if other:
        other.owner.base = interface
        lookup = other.child("baseline_bag", bag_collection(other))
        other.finish("predict", ["batch: Batch"], f"{lookup}(batch.ids).values().sum(1, keepdim=True)")
    logits = write_logits(model)
    model.finish("predict", ["batch: Batch"], logits)
    _insert_root_base(model.owner, interface)
    wrapper.parameters.append(f"model: {interface.name}")
    wrapper.arguments.append(model.owner.construction())
    scope.setup("self.model = model")
    scope.emit("logits = self.model.predict(batch)")
    scope.finish("forward", ["batch: Batch"], "self.model.loss(logits, batch), logits")
    return model.owner


def _insert_root_base(subclass, root):
    """Put `root` at the top of the class's ancestry, in a file that all of that can import."""
    while subclass.base:
        subclass = subclass.base
    subclass.base = root
    root.layer = min(root.layer, subclass.layer)
    root.project.classes.remove(root)
    root.project.classes.append(root)
