"""Whether a capture runs the model's Python, or has TorchDynamo read it, which rewrites some of what would stop."""

from fxlint.knowledge import pipelining
from fxlint.trace.record import Site, Trace


def runs_python(trace: Trace, site: Site) -> bool:
    if not trace.staging:
        return not trace.capture or trace.capture.strict is False
    scope = (site.in_project() or site).frame.scope
    return trace.symbols.project.environment(scope).torch_version >= pipelining.RUNS_PYTHON_SINCE
