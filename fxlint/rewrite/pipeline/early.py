"""What pipelining a lookup changes: its route runs a step early, is decided once, and ignores later calls."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from fxlint.index.uses import own_members, uses_of
from fxlint.knowledge import libraries
from fxlint.program.classes import Class, last_name
from fxlint.program.escapes import questions
from fxlint.program.escapes.meanings import Code, Meanings, Object, results_of
from fxlint.program.escapes.questions import Usage
from fxlint.program.escapes.touches import CHANGES, Act, Subject, Touch
from fxlint.program.symbols import Symbols
from fxlint.program.usage.calls import calls_of
from fxlint.queries import effects
from fxlint.queries.pipeline.decisions import frozen_decisions
from fxlint.queries.pipeline.frozen import Setting, settings_read_early
from fxlint.queries.pipeline.routes import Route
from fxlint.queries.pipeline.verdicts import Pipeline
from fxlint.rewrite import proofs
from fxlint.rewrite.draft import Draft
from fxlint.source import syntax
from fxlint.source.scope import Scope
from fxlint.trace import tree
from fxlint.trace.record import Frame, Trace, pipelines_of
from fxlint.trace.values import Module, Op

_ENDING_A_LOOP = ("StopIteration", "KeyboardInterrupt")


def pipelines(draft: Draft, trace: Trace, route: Route, *, for_the_first_time: bool, trusts_unknown: bool) -> None:
    """With `trusts_unknown`, a postproc of no known class is left to the models that show which it is."""
    pipeline = trace.derived(Pipeline)
    has_rivals = any(other.lookup is route.lookup for other in pipeline.routes if other is not route)
    draft.risks += frozen_decisions(trace, route, has_rivals)
    for place in (each.site.span for each in pipeline.trainer.dormant if route in each.routes):
        draft.risks.append(f"the trainer needs the lookup not to be pipelined, at {place.path.name}:{place.start.row}")
    for setting in settings_read_early(trace, route):
        freezes(draft, setting)
    if not for_the_first_time:
        return
    for call in route.postprocs:
        if not (call.module.is_opaque and trusts_unknown):
            for hazard in sorted(effects.timing_hazards(effects.inside(trace, call))):
                draft.risks.append(f"`{call.module.path}` {hazard}, and would then run a step early")
        swaps(draft, trace, call.module)
    holder, name = route.lookup.holder or (None, "")
    while holder and holder.cls is None and holder.holder:
        holder, name = holder.holder
    if holder and holder.cls:
        draft.check(_check_trainers, holder.cls, name)
        draft.risks += _unjudged_uses(draft, trace, route, holder.cls, name)
        if _will_chain_postprocs(route):
            draft.check(_check_is_attached_once, holder.cls)


def freezes(draft: Draft, setting: Setting) -> None:
    anchor, address = setting.anchor, setting.address
    cls = anchor.cls if isinstance(anchor, Module) else anchor
    if cls is None or cls.scope.installed or (isinstance(cls, Class) and not address):
        return
    address = address if isinstance(cls, Class) else (cls.name, *address)
    modules = 0 if isinstance(cls, Class) and cls.is_module else -1
    # What is declared a number is still followed, but no library is expected to change it.
    watched = len(address) - 1 if setting.is_plain else None
    draft.check(
        proofs.freezes, cls, Subject(address, modules, watched=watched, is_state=setting.is_buffer), setting.read_at
    )


def swaps(draft: Draft, trace: Trace, postproc: Module) -> None:
    """What the traced code does with it is for the rules to judge."""
    if not (postproc.holder and (cls := postproc.holder[0].cls)):
        return
    traced = _traced_functions(trace)
    proofs.swaps_child(draft, cls, postproc.holder[1], postproc, lambda touch: touch.function in traced)
    usage = draft.objects(cls)
    if tree.has_state(postproc) is not False and usage.of(Act.PIPELINE, holders=True):
        for each in (each for each in usage.of(Act.READ, holders=True) if each.name == "load_state_dict"):
            draft.risks.append(f"{each.place} may load the state of `{postproc.holder[1]}` while it runs a step early")


def _check_trainers(draft: Draft, host: Class, lookup: str) -> None:
    usage = draft.objects(host, Subject((lookup,), 1))
    for hook in (each for each in usage.of(Act.HOOK, depth=None, holders=True) if each.name == libraries.ADD_PRE_HOOK):
        draft.risks.append(f"the hook at {hook.place} may change the ids, which the lookup would no longer see")
    for step in (each for each in usage.of(Act.READ, holders=True) if each.name == "progress"):
        if _is_caught(draft.symbols, step.scope, step.node):
            draft.risks.append(f"the errors of the step at {step.place} are handled, and some would come a step early")
        for iterator in getattr(_call_through(step), "args", ())[:1]:
            batches = questions.of_batches(draft.symbols, step.scope, iterator)
            for each in batches.of(*CHANGES, depth=None):
                draft.risks.append(f"{each.place} changes a batch, whose ids the pipeline may have read by then")


def _will_chain_postprocs(route: Route) -> bool:
    wrapped = sum(each.op is Op.WRAPPED for each in route.computed)
    return len(route.postprocs) + max(wrapped, bool(route.computed)) > 1


def _check_is_attached_once(draft: Draft, host: Class) -> None:
    """A second pipeline stops at a postproc that the first has swapped, and those before it keep an old batch."""
    usage = draft.objects(host)
    if any(each.name == "detach" for each in usage.of(Act.READ, holders=True)):
        return
    for each in usage.of(Act.PIPELINE, holders=True):
        others = [e for e in usage.of(Act.PIPELINE, holders=True) if e.scope is each.scope and e.node is not each.node]
        if others or _may_repeat(draft.symbols, each.scope, each.node):
            draft.risks.append(
                f"{each.place} may build a second pipeline without `detach()`, which breaks chained postprocs"
            )


def _may_repeat(symbols: Symbols, scope: Scope, node: ast.AST, callers: int = 3) -> bool:
    for each in syntax.ancestors(scope.file, node):
        if isinstance(each, (ast.For, ast.While, *syntax.COMPREHENSIONS)):
            return True
        if isinstance(each, ast.FunctionDef):
            calls = calls_of(symbols, scope.root, scope, each)
            return len(calls) > 1 or not callers or any(_may_repeat(symbols, *call, callers - 1) for call in calls)
    return False


def _is_caught(symbols: Symbols, scope: Scope, node: ast.AST, callers: int = 2) -> bool:
    """Whether the program can go on after an error at a node, in its own function or in those that call that."""
    for each in syntax.ancestors(scope.file, node):
        if _handles_errors(each):
            return True
        for item in each.items if isinstance(each, ast.With) else ():
            if _may_swallow(symbols, scope, item.context_expr):
                return True
        if isinstance(each, ast.FunctionDef) and callers:
            calls = calls_of(symbols, scope.root, scope, each)
            return any(_is_caught(symbols, home, call, callers - 1) for home, call in calls)
    return False


def _handles_errors(node: ast.AST) -> bool:
    handlers = [each for each in getattr(node, "handlers", ()) if not isinstance(each.body[-1], ast.Raise)]
    caught = (name for each in handlers for name in map(last_name, getattr(each.type, "elts", [each.type])))
    return any(name not in _ENDING_A_LOOP for name in caught)


def _may_swallow(symbols: Symbols, scope: Scope, context: ast.expr) -> bool:
    if isinstance(context, ast.Call) and last_name(context) == "suppress":
        return any(last_name(each) not in _ENDING_A_LOOP for each in context.args)
    for meaning in Meanings(symbols, scope.root).of(scope, getattr(context, "func", context)):
        cls = meaning.cls if isinstance(meaning, Object) else meaning
        leaving = cls.method("__exit__") if isinstance(cls, Class) else None
        if leaving and any(getattr(each, "value", True) for each in results_of(leaving.node)):
            return True
        if isinstance(meaning, Code) and any(map(_handles_errors, syntax.walk(meaning.node))):
            return True
    return False


def _unjudged_uses(draft: Draft, trace: Trace, route: Route, host: Class, name: str) -> Iterator[str]:
    """The rules about the trainer judge the calls that they have seen. Any other may come between two steps."""
    judged = {call for built in trace.derived(pipelines_of) for call in built.calls}
    leading, children = _names_leading_to(route), route.lookup.path.split(".")

    def unjudged(usage: Usage) -> list[Touch]:
        calls = [(each, each.node) for each in usage.of(Act.CALL, holders=True)]
        reads = (each for each in usage.of(Act.READ, holders=True) if each.name in leading)
        # A method that is not called at once has been handed out.
        calls += [(e, call or e.node) for e in reads if (call := _call_through(e)) or e.name not in children]
        return [
            each for each, node in calls if not (node in judged or each.function in traced or _is_part_of_a_step(each))
        ]

    traced, whole = _traced_functions(trace), draft.objects(host)
    if not whole.of(Act.PIPELINE, holders=True):
        return
    for each in draft.objects(host, Subject((name,), 1)).of(Act.CALL, depth=1):
        is_direct = isinstance(getattr(each.node, "func", None), ast.Attribute)  # `unjudged` knows whose those are.
        if not (is_direct or each.node in judged or each.function in traced):
            yield f"{each.place} may call `{name}` between two steps, when a pipelined lookup ignores its input"
    if unjudged(whole) and not whole.escapes:
        for usage in questions.of_pipelined(draft.symbols, host):
            draft.note_escapes(usage, "the pipeline's model")
            for each in unjudged(usage):
                yield f"{each.place} may call the model between two steps, when a pipelined lookup ignores its input"


def _traced_functions(trace: Trace) -> set[ast.AST]:
    return {each.function.node for each in trace.all(Frame) if each.function and each.function.name != "__init__"}


def _names_leading_to(route: Route) -> set[str]:
    """The children and methods by which a caller gets to a lookup."""
    names, module = set(route.lookup.path.split(".")), route.lookup
    while module.holder:
        module = module.holder[0]
        methods = [method for base in module.cls.mro for method in base.methods] if module.cls else []
        for _ in range(2):
            callers = (
                m for m in methods if "self" in (calls := uses_of(m).calls) or own_members(calls) & {"forward", *names}
            )
            names |= {method.name for method in callers}
    return names - {"forward", "__init__"}


def _call_through(read: Touch) -> ast.expr | None:
    user = syntax.parent(read.scope.file, read.node)
    return user if isinstance(user, ast.Call) and user.func is read.node else None


def _is_part_of_a_step(touch: Touch) -> bool:
    """Whether a wrapper's `forward` makes a call, or a pipeline of the project's own does for its current batch."""
    function = touch.function
    if getattr(function, "name", "") == "forward":
        return True
    return function is not None and touch.method is not None and "batches" in own_members(uses_of(function).names)
