"""How the project's release of torch captures a model for `pipeline`."""

from fxlint.knowledge import pipelining
from fxlint.trace.record import Site, Trace


def runs_python(trace: Trace, site: Site) -> bool:
    scope = (site.in_project() or site).frame.scope
    return trace.symbols.project.environment(scope).torch_version >= pipelining.RUNS_PYTHON_SINCE
