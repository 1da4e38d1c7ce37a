"""Makes direct children of the members of a list of postprocs, where the loop over them also does other work."""

from __future__ import annotations

import ast

from fxlint.findings import Declined, Fix
from fxlint.knowledge import libraries
from fxlint.program import dataflow
from fxlint.program.classes import self_name
from fxlint.program.escapes.touches import WRITES, Act
from fxlint.queries.pipeline.causes import Cause
from fxlint.rewrite import proofs, torchscript
from fxlint.rewrite.changes import Code, Moved, Restate
from fxlint.rewrite.draft import first_free, quoted
from fxlint.rewrite.extraction import instances
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.trace import tree
from fxlint.trace.record import Trace


def register_each(trace: Trace, cause: Cause) -> Fix:
    place, container, owner = Place(trace, cause.site), cause.module, instances.owner_of(cause.site)
    assert container and container.holder
    draft, name, made = place.draft, container.holder[1], container.site
    if container.library != libraries.MODULE_LIST or tree.has_state(container) is not False:
        raise Declined("as direct children, the members could have other keys in the `state_dict`")
    statement = syntax.parent(place.file, made.node) if made and made.frame.scope is place.scope else None
    call = getattr(statement, "value", None)
    usage = draft.objects(owner)
    reads = [each for each in usage.of(Act.READ) if each.name == name]
    is_made_once = len([each for each in usage.of(*WRITES) if each.name == name]) == 1
    if not (isinstance(statement, ast.Assign) and isinstance(call, ast.Call) and len(call.args) == 1 and is_made_once):
        raise Declined(f"`{name}` is not built from its members in one statement")
    read = reads[0].node if len(reads) == 1 and reads[0].function is place.function.node else None
    if not (
        isinstance(read, ast.Attribute) and made and made.frame.function and made.frame.function.name == "__init__"
    ):
        raise Declined(f"`{name}` is also used outside the loop")
    proofs.adds_attribute(draft, owner)
    draft.check(proofs.adds_child, owner)
    torchscript.may_reject(place, "cannot pick a child by a computed name")
    draft.risks.append(f"the members of `{name}` get other paths, and `{name}` itself is gone")
    own, names = self_name(made.frame.function.node), draft.attribute_name(owner, [f"{name}_names"])
    index, member = (
        first_free([e], dataflow.scope_names(made.frame.function.node).__contains__) for e in ("index", "member")
    )
    numbered = "f" + quoted(place.scope, f"{name}_{{{index}}}")
    lines = (
        f"{own}.{names} = []\nfor {index}, {member} in {draft.builtin(place.scope, 'enumerate', statement)}($0):\n"
        f"\t{own}.{names}.append({numbered})\n\t{own}.add_module({numbered}, {member})"
    )
    draft.add(Restate(place.file, [statement], Code(lines, Moved(place.file, call.args))))
    this = ast.unparse(read.value)
    place.replace(read, f"[{place.builtin('getattr')}({this}, name) for name in {this}.{names}]")
    return draft.fix(f"Make each member of `{name}` a direct child")
