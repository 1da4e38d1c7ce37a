"""The phrases that the pipeline rules share."""

import ast
from collections.abc import Callable
from typing import TypedDict

from fxlint.findings import Finding, Fix
from fxlint.queries.pipeline.causes import Cause, Flaw, host_site
from fxlint.queries.pipeline.verdicts import Pipeline
from fxlint.rule import Rule
from fxlint.source.syntax import quoted
from fxlint.trace.record import Site, Trace
from fxlint.trace.values import Module

MOVE_INTO_A_POSTPROC = "Move the computation into a parameter-free module that is a direct child, and call that."
_MAX_NAMED = 3


class Details(TypedDict):
    notes: list[tuple[Site, str]]
    fix: Callable[[], Fix] | None


def causes(trace: Trace, *flaws: Flaw) -> list[Cause]:
    return trace.derived(Pipeline).of(*flaws) if trace.traits.plans_lookups else []


def name(module: Module | None, site: Site) -> str:
    """A module as the code at a site would reach it."""
    owner = next((each.frame.owner for each in site.chain() if isinstance(each.frame.owner, Module)), None)
    path, prefix = module.path if module else "", f"{owner.path}." if isinstance(owner, Module) and owner.path else ""
    is_below = owner is not None and path.startswith(prefix)
    return f"`self.{path.removeprefix(prefix)}`" if is_below else f"`{path}`"


def callee(site: Site) -> str:
    return quoted(site.node.func if isinstance(site.node, ast.Call) else site.node)


def lookups(cause: Cause) -> str:
    names = list(dict.fromkeys(name(route.lookup, cause.site) for route in cause.routes)) or ["the lookup"]
    if len(names) > _MAX_NAMED:
        names = [*names[:_MAX_NAMED], f"{len(names) - _MAX_NAMED} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def not_pipelined(cause: Cause) -> str:
    return f"{lookups(cause)} will not be pipelined"


def when(cause: Cause) -> str:
    """The clause for a defect that another one hides for now."""
    return "" if cause.active else f", once {lookups(cause)} can be pipelined"


def details(rule: Rule, trace: Trace, cause: Cause) -> Details:
    """Notes that point at the lookups that a cause affects, and its fix if the rule has one."""

    def fix() -> Fix:
        from fxlint.rewrite.pipeline.remedies import remedy

        return remedy(trace, cause)

    notes = [(cause.other, "the first call")] if cause.other else []
    notes += [
        (host_site(trace, route.call.site), "the lookup that this affects") for route in cause.routes[:_MAX_NAMED]
    ]
    return {"notes": notes, "fix": None if rule.fixable == "never" else fix}


def report(rule: Rule, trace: Trace, cause: Cause, message: str, advice: str) -> Finding:
    return rule.finding(cause.site, message, advice, **details(rule, trace, cause))
