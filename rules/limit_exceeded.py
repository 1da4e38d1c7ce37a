from fxlint.rule import Rule


class LimitExceeded(Rule):
    """A file or a model is past a limit of size, nesting or effort.

    ## Why

    The limits bound the time and memory that one file can take. A file past a limit of size or
    nesting is not checked at all. A model past a limit of effort is named, and is checked in part,
    so it may have defects that are not reported. Effort is counted in work, and is the same on
    every machine. Such files are usually generated: exclude them.

    `select` leaves this rule on.

    ## Fix safety

    There is no fix.
    """

    code = "FX003"
    name = "limit-exceeded"
    tracers = ()
