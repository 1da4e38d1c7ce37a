"""Options that several commands share, and their way into the settings."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click

from fxlint.config import Settings, load_settings
from fxlint.config.keys import READERS, TRACERS

Command = TypeVar("Command", bound=Callable[..., Any])


def config_options(command: Command) -> Command:
    """Adds `config` and `isolated`."""
    file = click.Path(dir_okay=False, path_type=Path)
    command = click.option("--isolated", is_flag=True, help="Read no configuration file.")(command)
    return click.option("--config", type=file, help="Use this configuration file for every path.")(command)


trust_option = click.option(
    "--trust-packs", is_flag=True, help="Run the rule packs that the configuration names. Also FXLINT_TRUST_PACKS=1."
)


def analysis_options(command: Command) -> Command:
    """Adds `tracer`, `torch_version`, `torchrec_version` and `python`."""
    tracer = click.option("--tracer", type=click.Choice(TRACERS), help="Whose tracing to predict.  [default: auto]")
    torch = click.option("--torch-version", metavar="VERSION", help="The torch version to judge by.")
    version = click.option("--torchrec-version", metavar="VERSION", help="The TorchRec version to judge by.")
    python = click.option("--python", type=click.Path(), help="The project's interpreter or virtualenv.")
    return tracer(torch(version(python(command))))


def list_option(name: str, metavar: str, description: str) -> Callable[[Command], Command]:
    """An option that takes values separated by commas, and can be repeated. It is None if it is not given."""

    def split(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
        import re

        # The commas of a `{a,b}` pattern separate nothing.
        items = (item.strip() for value in values for item in re.split(r",(?![^{}]*\})", value))
        return list(filter(None, items)) if values else None

    return click.option(name, metavar=metavar, multiple=True, callback=split, help=description)


def settings_from(options: Mapping[str, Any], start: Path | None = None) -> Settings:
    """The settings for `start` or the working folder. Each given option overrides the key of the same name."""
    by_key = {name.replace("_", "-"): value for name, value in options.items()}
    overrides = {key: value for key, value in by_key.items() if key in READERS and value is not None}
    config, isolated = options["config"], options["isolated"]
    trust_packs = options.get("trust_packs", False)
    return load_settings(
        start or Path.cwd(), config=config, isolated=isolated, trust_packs=trust_packs, overrides=overrides
    )
