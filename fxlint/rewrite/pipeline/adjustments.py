"""The pipeline fixes that change a call or an attribute, and move no code."""

from __future__ import annotations

import ast

from fxlint.findings import Declined, Fix
from fxlint.knowledge import libraries
from fxlint.program.classes import Class, last_name
from fxlint.program.definitions import Library
from fxlint.program.usage.calls import resolved
from fxlint.queries.pipeline.causes import Cause
from fxlint.queries.pipeline.verdicts import Pipeline
from fxlint.rewrite import constructors
from fxlint.rewrite.changes import Code, Moved, Pass, Replace
from fxlint.rewrite.draft import Draft, snake_case
from fxlint.rewrite.extraction import instances
from fxlint.rewrite.extraction.postproc_inputs import suggested_name
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.trace import tree
from fxlint.trace.record import Trace
from fxlint.trace.values import Config, Const, leaves


def separate_instance(trace: Trace, cause: Cause) -> Fix:
    site, draft, call = cause.site, Draft(trace.symbols), cause.site.node
    assert cause.module
    attribute = _own_attribute(call.func if isinstance(call, ast.Call) else call)
    if tree.has_state(cause.module) is not False:
        raise Declined("a second instance could add keys to the `state_dict`")
    owner = instances.owner_of(site)
    if not owner.is_module or attribute.attr not in trace.models.instance(owner).root.attrs:
        raise Declined(f"`{ast.unparse(attribute)}` is not set by `{owner.name}.__init__`")
    draft.risks.append(f"later changes to `{ast.unparse(attribute)}`, and state that it keeps, will not reach the copy")
    deepcopy = draft.imported(owner.scope, "copy.deepcopy", owner.node)
    subjects = [f"{attribute.attr}_{suggested_name(argument)}" for argument in getattr(call, "args", ())[:1]]
    place = Place(trace, site, draft=draft)
    names = [*subjects, attribute.attr]
    place.replace(attribute, instances.add_child(place, names, lambda own: f"{deepcopy}({own}.{attribute.attr})"))
    return draft.fix("Give this call its own instance")


def call_the_module(trace: Trace, cause: Cause) -> Fix:
    call, file = cause.site.node, cause.site.frame.scope.file
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.func.attr == "forward"):
        raise Declined("only a call of `forward` can become a call of the module")
    _require_parameter_free(trace, cause)
    draft = Draft(trace.symbols)
    draft.add(Replace(file, call.func, call.func.value))
    draft.risks.append("calling a module also runs its hooks")
    return draft.fix("Call the module itself")


def take_out_of_container(trace: Trace, cause: Cause) -> Fix:
    site, draft, call, container = cause.site, Draft(trace.symbols), cause.site.node, cause.module
    assert container
    item = call.func if isinstance(call, ast.Call) else call
    if not (isinstance(item, ast.Subscript) and isinstance(item.slice, ast.Constant)):
        raise Declined("the member is not picked by a constant key")
    attribute, owner, key = _own_attribute(item.value), instances.owner_of(site), item.slice.value
    if container.library != libraries.MODULE_DICT or tree.has_state(container) is not False:
        raise Declined("moving the member could renumber the others, or rename `state_dict` keys")
    for cls in draft.symbols.family(owner):
        for method in cls.methods:
            if any(isinstance(n, ast.Attribute) and n.attr == "get_submodule" for n in syntax.walk(method)):
                raise Declined(f"`{cls.name}.{method.name}` finds modules by their paths, and this one's would change")
            uses = [n for n in syntax.walk(method) if isinstance(n, ast.Attribute) and n.attr == attribute.attr]
            keys = [getattr(syntax.parent(cls.scope.file, use), "slice", None) for use in uses if use is not attribute]
            runs_earlier = method.name == "__init__" and cls in owner.mro
            if not runs_earlier and any(not isinstance(k, ast.Constant) or k.value == key for k in keys):
                raise Declined(f"`{cls.name}.{method.name}` also expects the member in the container")
    draft.risks.append(f"other code may expect the member in `{attribute.attr}`")
    names = [snake_case(str(key)), f"{attribute.attr}_{snake_case(str(key))}"]
    if any(loop.frame is site.frame for loop in site.loops):
        raise Declined("it lies in a loop, and each pass needs its own postproc")
    place, written = Place(trace, site, draft=draft), Moved(site.frame.scope.file, [item.slice])
    place.replace(item, instances.add_child(place, names, lambda own: Code(f"{own}.{attribute.attr}.pop($0)", written)))
    return draft.fix("Make the postproc a direct child")


def drop_traceable_flag(trace: Trace, cause: Cause) -> Fix:
    module = cause.module
    assert module and module.holder
    _require_parameter_free(trace, cause)
    places = [(cls, "self") for cls in (module.cls.mro if module.cls else ())]
    places += [(cls, module.holder[1]) for cls in (module.holder[0].cls.mro if module.holder[0].cls else ())]
    changes = []
    for cls, receiver in places:
        for node in syntax.walk(cls.node):
            target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
            if (
                isinstance(node, (ast.Assign, ast.AnnAssign))
                and target
                and last_name(target) == libraries.TRACEABLE_FLAG
            ):
                is_ours = (
                    last_name(target.value) == receiver if isinstance(target, ast.Attribute) else receiver == "self"
                )
                if is_ours and node.value and not cls.scope.installed:
                    changes.append(Replace(cls.scope.file, node.value, "False"))
    if not changes:
        raise Declined("the flag is set outside the module and its parent")
    draft = Draft(trace.symbols)
    for change in changes:
        draft.add(change)
    draft.risks.append("other tools may rely on the flag")
    return draft.fix("Turn the flag off")


def keep_attribute_on_parent(trace: Trace, cause: Cause) -> Fix:
    site, draft, read = cause.site, Draft(trace.symbols), cause.site.node
    values = [leaf for value in site.frame.values(read) for leaf in leaves(value)]
    fixed = all(isinstance(v, Const) or (isinstance(v, Config) and v.plain and not v.volatile) for v in values)
    if not (isinstance(read, ast.Attribute) and values and fixed):
        raise Declined("only a setting that never changes can be kept on the parent")
    child, owner = _own_attribute(read.value), instances.owner_of(site)
    built = trace.models.instance(owner).root if owner.is_module else None
    if not (built and built.attrs.get(child.attr).__class__ is cause.module.__class__ and site.frame.function):
        raise Declined(f"`{ast.unparse(child)}` is not always set by `{owner.name}.__init__`")
    constructors.check_runs_first(draft, site.frame.function, [trace])
    name = draft.attribute_name(owner, [snake_case(f"{child.attr}_{read.attr}")])
    constructors.append_to_init(draft, owner, lambda own: f"{own}.{name} = {own}.{child.attr}.{read.attr}")
    draft.add(Replace(site.frame.scope.file, read, f"self.{name}"))
    draft.risks.append(f"a later change to `{ast.unparse(read)}` will not be seen")
    return draft.fix("Read the attribute once, in `__init__`")


def switch_postprocs_on(trace: Trace, cause: Cause) -> Fix:
    call, file = cause.site.node, cause.site.frame.scope.file
    built = trace.derived(Pipeline).switched_off[call]
    switch = built.switch
    if built.obstacle:
        raise Declined(built.obstacle)
    if not isinstance(call, ast.Call) or not (call.args or call.keywords):
        raise Declined("the pipeline's arguments are not written out here")
    draft = Draft(trace.symbols)
    if not isinstance(resolved(trace.symbols, cause.site.frame.scope, call.func), (Class, Library)):
        draft.risks.append(f"{syntax.quoted(call.func)} may also stand for a class that takes no `{switch}`")
    draft.add(Pass(file, call, Code(f"_({switch}=True)")))
    return draft.fix(f"Pass `{switch}=True`")


def _own_attribute(node: ast.AST) -> ast.Attribute:
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "self":
        return node
    raise Declined("the module is not named as a plain attribute of `self`")


def _require_parameter_free(trace: Trace, cause: Cause) -> None:
    if cause.module and not cause.module.is_lookup and tree.has_parameters(cause.module):
        raise Declined("the module has parameters, so it would still not be a postproc")
