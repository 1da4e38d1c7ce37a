from fxlint.rule import Rule


class InvalidSyntax(Rule):
    """A file is not valid Python.

    ## Why

    Nothing in the file is checked, and classes in other files that build on it are only partly known.
    Syntax that is newer than the Python running fxlint is not an error.

    `select` leaves this rule on. Use `ignore` or `exclude` for files that are not meant to parse.

    ## Before

    ```python
    def scale(values)
        return values * 2
    ```

    ## After

    ```python
    def scale(values):
        return values * 2
    ```

    ## Fix safety

    There is no fix.
    """

    code = "FX001"
    name = "syntax-error"
    tracers = ()
