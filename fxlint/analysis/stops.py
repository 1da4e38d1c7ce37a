"""Every place at which the real tracer would raise."""

from typing import NamedTuple

from fxlint.analysis.trace import Raised, Site, Trace


class Stop(NamedTuple):
    site: Site


def stops_of(trace: Trace) -> list[Stop]:
    return [Stop(demand.site) for demand in trace.demands()] + [Stop(raised.site) for raised in trace.all(Raised)]
