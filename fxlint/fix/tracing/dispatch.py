"""Chooses the repair for a place where the trace stops."""

from fxlint.analysis.trace import Site, Trace
from fxlint.findings import Declined, Fix


def repair(trace: Trace, site: Site, code: str) -> Fix:
    raise Declined("no rewrite is known for this")
