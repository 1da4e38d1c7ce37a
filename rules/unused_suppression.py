from fxlint.rule import Rule


class UnusedSuppression(Rule):
    """A suppression comment silences nothing.

    ## Why

    It misleads the reader, and it will hide the next defect on that statement. A comment counts as
    used if any rule, selected or not, reports that place for any file of the project. A bare
    `# noqa` and the codes of other linters are left alone.

    ## Before

    ```python
    SCALE = 2  # noqa: E501, FX101
    ```

    ## After

    ```python
    SCALE = 2  # noqa: E501
    ```

    ## Fix safety

    Always safe. The fix removes the unused codes, or the whole directive, and keeps the rest of the comment.
    """

    code = "FX005"
    name = "unused-suppression"
    tracers = ()
    fixable = "always"
    on_by_default = False
