"""The `record` command."""

from pathlib import Path

import click

from fxlint.cli.options import config_options, settings_from


@click.command(context_settings={"allow_interspersed_args": False})
@config_options
@click.option(
    "--max-variants",
    type=click.IntRange(1),
    default=4,
    show_default=True,
    help="Constructor calls kept for each class.",
)
@click.option(
    "--max-inputs", type=click.IntRange(1), default=3, show_default=True, help="Inputs kept for each constructor call."
)
@click.option(
    "--max-size", type=click.IntRange(1), default=256, show_default=True, metavar="MIB", help="Size of all recordings."
)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def record(
    command: tuple[str, ...], config: Path | None, isolated: bool, max_variants: int, max_inputs: int, max_size: int
) -> None:
    """Run COMMAND and keep its models' arguments and inputs for verification.

    For example: fxlint record -- pytest tests/
    """
    from fxlint.cli.streams import warn
    from fxlint.phrases import counted, shown
    from fxlint.verify.options import load_options
    from fxlint.verify.progress import Progress
    from fxlint.verify.record import Limits, record_command
    from fxlint.verify.recordings import MEGABYTE

    settings = settings_from({"config": config, "isolated": isolated})
    folder = load_options(settings, {}).recordings
    result = record_command(command, settings.root, folder, Limits(max_variants, max_inputs, max_size * MEGABYTE))
    for manifest in result.kept:
        if manifest.problem:
            warn(f"{manifest.file}: {manifest.name} cannot be replayed: {manifest.problem}.")
    if result.over_limit:
        warn(f"left out {counted(result.over_limit, 'recording')} to stay within {max_size} MiB. See `--max-size`.")
    classes = {(manifest.file, manifest.name) for manifest in result.kept if not manifest.problem}
    if classes:
        Progress().say(f"Recorded {counted(len(classes), 'module class', 'module classes')} in {shown(folder)}.")
    else:
        warn(f"nothing was recorded. The command has to build and call a module defined below {settings.root}.")
    click.get_current_context().exit(result.exit_code or int(not classes))
