from fxlint.rule import Rule


class InternalError(Rule):
    """fxlint or a rule pack failed on a file.

    ## Why

    The file may have defects that are not reported. The message names the rule that failed, and the
    full and JSON formats hold the traceback for a bug report. The other rules and files are still
    checked. Until the bug is fixed, list FX004 for that file in `per-file-ignores`.

    `select` leaves this rule on.

    ## Fix safety

    There is no fix.
    """

    code = "FX004"
    name = "internal-error"
    tracers = ()
