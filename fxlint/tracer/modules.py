"""Constructing and calling objects, and the methods of nn.Module and its containers.

A module is *pending* until something looks inside it, and `ready` then runs its constructor, on the path and in the
frame where it was made. A call of it is *entered*, or else it is a *leaf*, which is one node. It is *opaque* if its
class is not known. After `self.head = Head(8)`, `Head.__init__` has not run. `self.head(x)` runs it if the tracer
enters `Head`, and so does `self.head.width`. For a leaf that nothing inspects it never runs.
"""

from __future__ import annotations

import ast
from itertools import islice

from fxlint.budget import MAX_MODULES_WALKED, MAX_NESTED_INSTANCES
from fxlint.knowledge import libraries, objects, torch_layers
from fxlint.knowledge.operations import Kind
from fxlint.program.classes import Class
from fxlint.program.definitions import Value
from fxlint.trace import tree
from fxlint.trace.conditions import ALWAYS
from fxlint.trace.record import Divergence, Obstacle, Rejection, UnreadCall
from fxlint.trace.values import (
    NONE,
    Arguments,
    Collection,
    Config,
    Const,
    Entry,
    Instance,
    Module,
    Op,
    Parameter,
    Tensor,
    Unknown,
    guarded,
    leaves,
    text_of,
)
from fxlint.tracer import (
    attributes,
    containers,
    graph,
    hierarchy,
    placeholders,
    pooled_calls,
    rejections,
    sequences,
    transforms,
    wrappers,
)
from fxlint.tracer.machine import Habit, Machine, Node


def construct(m: Machine, cls: Class | None, library: str | None, arguments: Arguments, node: Node) -> Value:
    site = m.site(node)
    if cls and cls.lineage & libraries.JAGGED:
        return graph.record(m, Op.CONSTRUCT, cls.name, arguments, node, Kind.JAGGED, tensor=False)
    if cls and "torch.Tensor" in cls.lineage:
        return graph.record(m, Op.CONSTRUCT, cls.name, arguments, node, Kind.TENSOR, tensor=True)
    if m.keeps_wrappers and (cls.lineage if cls else {library}) & wrappers.PARALLEL:
        is_torchrecs = cls and cls.scope.name.startswith("torchrec.")  # Its constructor is far too much to run.
        wrapper = Module(None, libraries.SHARDING, site) if is_torchrecs else Module(cls, library, site)
        _initialize(m, wrapper, arguments, node)
        return wrapper
    if cls and not cls.is_module:
        return _construct_object(m, Instance(cls, None, site), arguments, node)
    m.step()
    module = Module(cls, library, site)
    module.arguments = arguments
    module.is_lookup = bool(module.lineage & libraries.LOOKUPS)
    module.repeated = any(loop.repeated for loop in m.loops) or bool(m.building and m.building.repeated)
    module.members.site = site
    m.built.append(module)
    if cls is None:
        _initialize(m, module, arguments, node)
        return module
    module.is_pending = not module.is_lookup
    return module


def ready(m: Machine, module: Module) -> Module:
    """Run a constructor that was put off."""
    if module.is_pending:
        module.is_pending = False
        site = module.site
        assert site and module.arguments
        owners = {each.frame.owner for each in site.chain()}
        if sum(isinstance(owner, Module) and owner.cls is module.cls for owner in owners) >= MAX_NESTED_INSTANCES:
            module.cls = None  # It is one more of those that hold it.
            m.approximate(f"the limit of {MAX_NESTED_INSTANCES} modules of one class inside one another")
            return module
        with m.outside_the_trace(site.when):
            m.frame, m.loops, m.building = site.frame, site.loops, module
            _initialize(m, module, module.arguments, site.node)
            module.built = m.path or site.when
    return module


def call_module(m: Machine, module: Module, arguments: Arguments, node: Node) -> Value:
    if result := m.given_tracer.call_module(m, module, arguments, node):
        return result
    if not m.tracing:
        return Tensor(m.site(node))
    if m.in_graph and not m.probing and _is_unregistered(m, module) and m.refuses(Obstacle.UNREGISTERED_MODULE):
        site = m.site(node)
        m.events.add(Rejection(site, Obstacle.UNREGISTERED_MODULE, module.type_name, m.graph_path, related=module.site))
    if original := transforms.original_of(m, module) or wrappers.entered(m, module):
        return m.call(original, arguments, node)
    is_entered = hierarchy.is_entered(m, module)
    if not m.probing and (transform := transforms.of_module(m, module, is_entered=is_entered)):
        rejections.check_transformed(m, transform, arguments, node)
    if is_entered:
        return pooled_calls.call_child(m, module, arguments, node, lambda given: _enter(m, module, given, node))
    m.lookups_called += module.is_lookup
    call = graph.add_node(m, Op.MODULE, module.type_name, arguments, node)
    call.target = module
    m.given_tracer.note_node(m, call)
    call.follows_lookup |= module.is_lookup
    rejections.check_arguments(m, call)
    if module.library and module.arguments and arguments.all:
        position = torch_layers.POSITION_OF_INPLACE.get(module.type_name, len(module.arguments.positional))
        graph.note_inplace(m, module.arguments.get(position, "inplace"), arguments.all[0], node)
    if (
        module.library
        and module.library.startswith("torch.")
        and module.type_name not in torch_layers.MAY_RETURN_TUPLES
    ):
        call.kind = Kind.TENSOR
        for argument in arguments.positional[:1]:
            graph.used_as_tensor(argument)
    elif module.is_opaque or module.type_name == "Identity":
        call.certain = m.has(Habit.BATCH_IS_ONE_PROXY)
    if call.site.in_graph and m.graph_path != m.path:
        running = m.conditions.without(m.path, m.while_tracing)
        if running:
            for argument in arguments.all:
                m.events.add(Divergence(call.site, call, m.snapshot(argument, running)))
    return call


def _enter(m: Machine, module: Module, arguments: Arguments, node: Node) -> Value:
    known = module.cls and not m.probing and m.call_child(module, arguments, node)
    return known or _forward(m, module, arguments, node, entered=True)


def module_method(m: Machine, module: Instance, name: str, arguments: Arguments, node: Node) -> Value:
    """A method that comes from a library base class."""
    if name == "__init__":
        _initialize_library_part(m, module, arguments, node)
        return NONE
    if not isinstance(module, Module):
        m.events.add(UnreadCall(m.site(node)))
        return graph.opaque_result(m, name, arguments, node)
    if name in libraries.MODULE_METHODS_RETURNING_SELF:
        return module
    if name == "compile" and not m.tracing:
        attributes.set_attribute(m, module, libraries.COMPILED_CALL, Const(True), node)
        return NONE
    if name == libraries.ADD_PRE_HOOK and m.building and m.precision.follows_routes:
        earlier = hierarchy.stored(m, module, libraries.PRE_HOOKS)
        hooks = [*(earlier.entries if isinstance(earlier, Collection) else ()), wrappers.hook(m, arguments, node)]
        attributes.set_attribute(m, module, libraries.PRE_HOOKS, Collection("list", hooks), node)
    if name == "__call__" or (name == "forward" and module.lineage & wrappers.PARALLEL):
        return call_module(m, module, arguments, node)
    if name == "forward":
        return _library_forward(m, module, arguments, node)
    if name in libraries.CHILD_VIEWS or name in ("items", "keys", "values"):
        return _child_view(m, module, name, node)
    if name in ("parameters", "named_parameters"):
        every = Parameter()  # One stands for all.
        every.holder = (module, tree.ANY_NAME)
        element = every if name == "parameters" else sequences.tuple_of(Config(plain=True), every)
        return Collection("iterator", [Entry(element, repeated=True)], m.site(node))
    graph.note_may_be_owned(arguments.all)
    if name in ("append", "extend", "insert", "update") and arguments.all:
        _add_members(m, module, arguments.all[-1], node, several=name in ("extend", "update"))
        return module
    key, value = arguments.get(0, "name") or NONE, [*arguments.positional[1:2], *arguments.keywords.values(), NONE][0]
    if name in ("add_module", "register_module") and module.lineage & libraries.CONTAINERS:
        sequences.store(m, module, key, value, node)
    elif name in ("add_module", "register_module", "register_parameter"):
        attributes.set_computed_attribute(m, module, key, value, node)
    elif name == "register_buffer":
        buffer = Tensor(m.site(node), is_buffer=True)
        held = m.join((when, option if option is NONE else buffer) for when, option in guarded(value))
        attributes.set_attribute(m, module, text_of(key) or tree.ANY_NAME, held, node)
    elif name == "pop" and (member := _popped(m, module, key)):
        return member
    elif name == "get_submodule":
        return _submodule(m, module, key, node)
    else:
        return graph.opaque_result(m, name, arguments, node)
    return NONE


def _popped(m: Machine, container: Module, key: Value) -> Module | None:
    """A member that is certain to be there under a name leaves its container."""
    members = hierarchy.members(m, container)
    entry = next((each for each in members.entries if text_of(key) and text_of(each.key) == text_of(key)), None)
    if not (entry and isinstance(entry.value, Module) and m.certain(entry.when)):
        return None
    members.entries.remove(entry)
    hierarchy.note_extended(m, container)
    entry.value.holder = None
    return entry.value


def _is_unregistered(m: Machine, module: Module) -> bool:
    """Whether a module is certain not to be among those that the tracer lists before it starts."""
    if module.is_opaque or module.site is None:
        return False
    if module.site.in_graph:
        # The parts of a new module are not blamed as well, nor a module that only an annotation tells of.
        is_part = module.holder and module.holder[0].site and module.holder[0].site.in_graph
        return not is_part and isinstance(module.site.node, (ast.Call, ast.Subscript))
    if module.holder or not isinstance(module.site.node, ast.Call) or (module.arguments and module.arguments.open):
        return False
    owner = m.frame.owner
    if not isinstance(owner, Module):
        return False
    if owner.is_symbolic and m.caller:
        m.caller.give_up()
    held = [value for value in owner.attrs.values() if isinstance(value, Collection)]
    if module.site.frame.function and not any(module in leaves(value) for value in held):
        return False
    below = list(hierarchy.descendants(m, owner))
    return module.holder is None and not any(map(tree.is_partly_unknown, below))


def _construct_object(m: Machine, instance: Instance, arguments: Arguments, node: Node) -> Value:
    cls = instance.cls
    assert cls
    if cls.takes_its_fields:
        for index, name in enumerate(cls.fields):
            given = arguments.get(index, name)
            if given or not arguments.open:
                instance.attrs[name] = given or m.attribute(instance, name, node)
        if cls.method("__post_init__"):
            m.call(m.attribute(instance, "__post_init__", node), Arguments([], {}), node)
    elif cls.method("__init__"):
        _initialize(m, instance, arguments, node)
    elif cls.lineage - libraries.PLAIN_BASES - objects.FOREIGN_BASES:
        return graph.opaque_result(m, cls.name, arguments, node)
    return instance


def _initialize(m: Machine, instance: Instance, arguments: Arguments, node: Node) -> None:
    initializer = instance.cls.method("__init__") if instance.cls else None
    if initializer:
        m.call_function(initializer, arguments._replace(positional=[instance, *arguments.positional]), node)
    else:
        _initialize_library_part(m, instance, arguments, node)


def _initialize_library_part(m: Machine, instance: Instance, arguments: Arguments, node: Node) -> None:
    if not isinstance(instance, Module):
        return
    if instance.lineage & wrappers.PARALLEL:
        wrappers.initialize(m, instance, arguments)
    if instance.lineage & {"torch.nn.ParameterList", "torch.nn.ParameterDict"}:
        instance.attrs[tree.ANY_NAME] = Parameter()
        graph.note_may_be_owned(arguments.all)
    if not instance.lineage & libraries.CONTAINERS:
        return
    for value in (*arguments.positional, *arguments.keywords.values()):
        is_mapping = isinstance(value, Collection) and value.type == "dict"
        _add_members(m, instance, value, node, several=is_mapping or libraries.SEQUENTIAL not in instance.lineage)
    if arguments.open:
        for entry in arguments.rest or [Entry(Config(), repeated=True)]:
            _add_member(m, instance, entry, node)


def _add_members(m: Machine, container: Module, value: Value, node: Node, *, several: bool) -> None:
    if not several:
        entries = [Entry(value)]
    elif libraries.MODULE_DICT in container.lineage or (isinstance(value, Collection) and value.type == "dict"):
        entries = containers.pairs(m, value, node)
    else:
        entries = [entry._replace(key=None) for entry in sequences.elements(m, value, node, node)]
    for entry in entries:
        _add_member(m, container, entry, node)


def _add_member(m: Machine, container: Module, entry: Entry, node: Node) -> None:
    members = hierarchy.members(m, container)
    added = sequences.new_entry(m, members, entry.value, entry.key, node)
    added = added._replace(when=m.conditions.both(added.when, entry.when), repeated=added.repeated or entry.repeated)
    if added.key is None:
        numbered = not added.repeated and all(e.when == ALWAYS and not e.repeated for e in members.entries)
        added = added._replace(key=Const(str(len(members.entries))) if numbered else Config(plain=True))
    members.entries.append(added)
    hierarchy.note_extended(m, container)
    placeholders.adopt(container, text_of(added.key) or tree.ANY_NAME, entry.value)


def _forward(m: Machine, module: Module, arguments: Arguments, node: Node, *, entered: bool) -> Value:
    is_replaced = hierarchy.stored(m, module, "forward") is not None
    forward = module.cls.method("forward") if module.cls else None
    if is_replaced or (module.cls and forward is None and module.cls.definer("forward")):
        return m.call(m.attribute(module, "forward", node), arguments, node)
    if forward is None:
        return _library_forward(m, module, arguments, node)
    bound = arguments._replace(positional=[module, *arguments.positional])
    return m.call_function(forward, bound, node, entered=entered)


def _library_forward(m: Machine, module: Module, arguments: Arguments, node: Node) -> Value:
    """The `forward` of a library class is run, and not kept as a leaf."""
    if libraries.SEQUENTIAL not in module.lineage:
        known = module.lineage - {libraries.MODULE}
        if not any(libraries.is_module_class(name) for name in known):
            m.events.add(UnreadCall(m.site(node)))
            return graph.opaque_result(m, "forward", arguments, node)
        m.given_tracer.check_layer(m, module, arguments, node)
        if module.cls and arguments.positional:
            for own in filter(None, map(module.cls.method, sorted(objects.GIVEN_THE_INPUT))):
                graph.used_as_tensor(arguments.positional[0])
                m.call_function(own, Arguments([module, arguments.positional[0]], {}, open=True), node)
        is_tuple = any(name.endswith(torch_layers.MAY_RETURN_TUPLES) or "torchrec" in name for name in known)
        if arguments.positional and not is_tuple:
            graph.used_as_tensor(arguments.positional[0])
        call = graph.add_node(m, Op.FUNCTION, "forward", arguments, node, Kind.UNKNOWN if is_tuple else Kind.TENSOR)
        call.target = module
        return call
    value = arguments.get(0, "input") or Unknown("it comes from unpacked arguments")
    for entry in hierarchy.child_table(m, module).entries:
        value = _through(m, entry, value, node)
    return value


def _through(m: Machine, member: Entry, value: Value, node: Node) -> Value:
    return m.branch(member.when, lambda: m.call(member.value, Arguments([m.narrow(value)], {}), node), lambda: value)


def _child_view(m: Machine, module: Module, name: str, node: Node) -> Value:
    if name.endswith("modules"):
        entries = _all_modules(m, module)
    else:
        entries = _any_modules() if module.is_opaque else hierarchy.child_table(m, module).entries
    shape = "items" if name.startswith("named_") else name if name in ("items", "keys") else "values"
    return sequences.view(m, module, containers.dict_view(entries, shape), node)


def _any_modules() -> list[Entry]:
    return [Entry(Config(), Config(plain=True), repeated=True)]


def _all_modules(m: Machine, root: Module) -> list[Entry]:
    """The tree is mostly walked to set weights or flags, which is not worth building every module for."""
    if not (m.tracing or m.precision.follows_routes):
        return _any_modules()
    if m.caller and root.is_symbolic:
        m.caller.give_up()
    is_exact = m.tracing and m.precision.follows_routes
    below = list(islice(hierarchy.descendants(m, root), None if is_exact else MAX_MODULES_WALKED + 1))
    if len(below) > MAX_MODULES_WALKED and not is_exact:
        m.approximate(f"the limit of {MAX_MODULES_WALKED} modules in one walk")
        return _any_modules()
    prefix = len(root.path) + 1 if root.path else 0
    return [Entry(each, Const(each.path[prefix:]), repeated=each.repeated) for each in below]


def _submodule(m: Machine, module: Module, target: Value, node: Node) -> Value:
    def find(option: Value) -> Value:
        path = text_of(option)
        if path is None:
            member = attributes.computed_attribute(m, module, option, node)
            if isinstance(member, Unknown) and not m.precision.follows_routes:  # Only a route asks which module it is.
                member = Module(None, None, None)
                member.holder = (module, tree.ANY_NAME)
            return member
        found: Value = module
        for name in filter(None, path.split(".")):
            found = m.attribute(found, name, node)
        return found

    return m.each(target, find)
