"""The event types of `fxlint.trace.record`, under the name by which rule packs import them."""

from fxlint.trace.record import *  # noqa: F403
