"""The names of the real tracers, and what the rest of fxlint may know of one without importing the analysis."""

from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parent / "tracer" / "real"
"""The registry. Each file in it is one tracer, under the name that settings and `Rule.tracers` use."""


def tracer_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in FOLDER.glob("[!_]*.py")))


class Traits(NamedTuple):
    """What sets a tracer apart for targets, rules and reports. Ask these, and never compare the name."""

    name: str
    title: str
    """Its name in a sentence."""
    plans_lookups: bool = False
    """Whether it is a train pipeline's, which traces only a model with a lookup, to find the routes to it."""
    runs_graph: bool = False
    """Whether its graph always takes the model's place."""
    graph_rules: str | None = None
    """The tracer whose rules apply as well, where a target does run the graph."""
    takes_concrete_args: bool = False
    """Whether each argument of the root is a Proxy, unless `concrete_args` has it."""
    exports: bool = False
    """Whether it captures with torch.export, under which sizes are known, only data are not, and `fx.wrap` is idle."""
    cuts_stages: bool = False


OF_A_CALL = Traits("", "")
"""Those of a summary's trace, which serves every tracer that would do the same."""
