"""LibCST's way to the tracer's facts. Importing this module is slow."""

from collections.abc import Mapping
from typing import cast

import libcst as cst

from fxlint.visiting.facts import NodeFacts


def _refuse(*_: object, **__: object) -> Mapping[str, object]:
    raise RuntimeError("TraceProvider needs a trace, so it is only available in a CSTRule")


class TraceProvider(cst.BatchableMetadataProvider[NodeFacts]):
    """Gives the facts of each expression and statement."""

    gen_cache = staticmethod(_refuse)  # LibCST hands its cache only to a provider that has this.

    def visit_Module(self, node: cst.Module) -> bool:
        for each, facts in cast(Mapping[cst.CSTNode, NodeFacts], self.cache).items():
            self.set_metadata(each, facts)
        return False
