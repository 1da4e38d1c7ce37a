from fxlint.rule import Rule


class UnreadableFile(Rule):
    """A file cannot be read, or is not text in its encoding.

    ## Why

    Nothing in the file is checked. The message names the cause: no permission, a broken or looping
    link, binary content, a wrong coding line, or a notebook that is not valid JSON.

    `select` leaves this rule on. Use `ignore` or `exclude` for files that are not meant to be read.

    ## Before

    ```python
    # coding: utf-9
    SCALE = 2
    ```

    ## After

    ```python
    # coding: utf-8
    SCALE = 2
    ```

    ## Fix safety

    There is no fix.
    """

    code = "FX002"
    name = "unreadable-file"
    tracers = ()
