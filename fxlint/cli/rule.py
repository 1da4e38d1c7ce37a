"""`fxlint rule`."""

import json
from typing import Any

import click

from fxlint.cli.options import config_options, settings_from, trust_option
from fxlint.cli.streams import emit
from fxlint.config.selection import unknown_rule
from fxlint.errors import UsageError
from fxlint.registry import RuleInfo, load_catalog
from fxlint.report.rule_reference import reference, rule_list, rule_page


def _complete(context: click.Context, parameter: click.Parameter, incomplete: str) -> list[str]:
    return [code for code in load_catalog() if code.startswith(incomplete.upper())]


def _named(code: str | None, catalog: dict[str, RuleInfo]) -> RuleInfo | None:
    return next((each for each in catalog.values() if code and code.lower() in (each.code.lower(), each.name)), None)


@click.command()
@click.argument("code", required=False, shell_complete=_complete)
@click.option("--all", "show_all", is_flag=True, help="Print the whole reference.")
@click.option("--output-format", "style", type=click.Choice(["text", "json"]), default="text", show_default=True)
@config_options
@trust_option
def rule(code: str | None, show_all: bool, style: str, **options: Any) -> None:
    """Explain a rule, given its code or name, or list the rules."""
    settings, catalog = settings_from(options), load_catalog()
    if not _named(code, catalog):  # A built-in rule needs no pack.
        catalog = load_catalog(settings.trusted_packs())
    if code is None:
        rules = catalog.values()
        text = reference(rules) if show_all else rule_list(rules)
        emit(text if style == "text" else json.dumps([each._asdict() for each in rules], indent=2) + "\n")
        return
    found = _named(code, catalog)
    if found is None:
        raise UsageError(unknown_rule(code, catalog))
    emit(rule_page(found) if style == "text" else json.dumps(found._asdict(), indent=2) + "\n")
