"""`fxlint completion`."""

import click
from click.shell_completion import get_completion_class

from fxlint.cli.streams import emit


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that sets up completion in a shell.

    For example, put this in ~/.bashrc: eval "$(fxlint completion bash)"
    """
    script = get_completion_class(shell)
    assert script is not None
    emit(script(context.find_root().command, {}, "fxlint", "_FXLINT_COMPLETE").source() + "\n")
