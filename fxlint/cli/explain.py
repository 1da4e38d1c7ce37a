"""`fxlint explain`."""

from pathlib import Path
from typing import Any

import click

from fxlint.cli.options import analysis_options, config_options, settings_from
from fxlint.cli.streams import emit, warn
from fxlint.errors import UsageError, suggestion


@click.command()
@click.argument("target", metavar="PATH[::CLASS]")
@click.option("--output-format", "style", type=click.Choice(["text", "json"]), default="text", show_default=True)
@analysis_options
@config_options
def explain(target: str, style: str, **options: Any) -> None:
    """Draw each model as a tree, with the route from the batch and the verdict for each lookup."""
    from fxlint.checker import Checker
    from fxlint.config.inclusion import discover
    from fxlint.queries.pipeline.outline import outline
    from fxlint.report.explain import as_json, as_tree
    from fxlint.source.errors import SourceError
    from fxlint.source.limits import on_deep_stack

    written, _, wanted = target.partition("::")
    path = Path(written)
    settings = settings_from(options, path)
    checker, traces = Checker(settings.analysis, ()), []
    for file in discover([path], settings):
        try:
            traces += checker.traces(file)
        except SourceError as error:
            if not path.is_dir():
                raise UsageError(f"{written}: {error}") from error
            warn(f"{file}: {error}")
    names = [trace.name.rstrip("]").split("[") for trace in traces]
    chosen = on_deep_stack(lambda: [outline(t) for t, own in zip(traces, names, strict=True) if wanted in (*own, "")])
    if wanted and not chosen:
        known = [name for own in names for name in own]
        raise UsageError(f"{written} has no model named `{wanted}` that would be traced.{suggestion(wanted, known)}")
    # A builder that shows nothing beyond its class is left out.
    general = [(model.name, model.root) for model in chosen if not model.built_by]
    models = [model for model in chosen if not model.built_by or (model.name, model.root) not in general]
    if not models and style == "text":
        warn(f"{written} has no model that would be traced.")
    emit(as_json(models) if style == "json" else as_tree(models))
