"""The rules' documentation as Markdown."""

import re
from collections.abc import Collection

from fxlint.registry import RuleInfo

_FIXES = {"never": "No fix", "sometimes": "Sometimes has a fix", "always": "Has a fix"}


def rule_page(rule: RuleInfo) -> str:
    summary, _, rest = rule.documentation.partition("\n")
    status = f"{'On' if rule.on_by_default else 'Off'} by default. {_FIXES.get(rule.fixable, rule.fixable)}."
    return f"# {rule.code} {rule.name}\n\n{summary}\n\n{status}\n{rest}".rstrip() + "\n"


def rule_list(rules: Collection[RuleInfo]) -> str:
    width = max(len(rule.name) for rule in rules)
    return "".join(f"{rule.code}  {rule.name:{width}}  {rule.summary}\n" for rule in rules)


def reference(rules: Collection[RuleInfo]) -> str:
    head = [
        "# Rules\n",
        "`fxlint rule CODE` prints one section of this page. The text comes from each rule's docstring:",
        "edit that, then run `fxlint rule --all > docs/rules.md`.\n",
        "| Code | Name | Finds | Fix | Default |",
        "|---|---|---|---|---|",
    ]
    return "\n".join([*head, *map(_table_row, rules), "", *(_demoted(rule_page(rule)) for rule in rules)])


def _table_row(rule: RuleInfo) -> str:
    link = f"[{rule.code}](#{rule.code.lower()}-{rule.name})"
    cells = [link, rule.name, rule.summary.replace("|", r"\|"), rule.fixable, "on" if rule.on_by_default else "off"]
    return f"| {' | '.join(cells)} |"


def _demoted(page: str) -> str:
    """Each heading one level down. Code blocks are matched first so that their comments are passed over."""
    return re.sub(r"(?ms)(^```.*?^```)|^#(?=#* )", lambda match: match[1] or "##", page)
