"""Turns selectors such as `FX1`, `ALL` or a rule's name into the codes that are on."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from fxlint.config.settings import Settings
from fxlint.errors import UsageError, suggestion
from fxlint.registry import RuleInfo


class Selection:
    """The rules that one Settings turns on. Raises UsageError for a selector that names none.

    The codes in `implied` stay on until they are ignored.
    """

    def __init__(self, settings: Settings, catalog: Mapping[str, RuleInfo], implied: Iterable[str] = ()) -> None:
        self.catalog = catalog
        self._root = settings.root
        enabled = {code for code, rule in catalog.items() if rule.on_by_default}
        for layer in settings.layers:
            self._validate(layer.values, layer.origin)
            if "select" in layer.values:
                enabled = set(implied)
            choices = [
                (self._specificity(selector), key.endswith("ignore"), selector)
                for key in ("select", "extend-select", "ignore", "extend-ignore")
                for selector in layer.values.get(key, ())
            ]
            # The more specific selector wins, and of two equal ones the one that ignores.
            for _, ignores, selector in sorted(choices):
                enabled = enabled - self._codes([selector]) if ignores else enabled | self._codes([selector])
        self.enabled = frozenset(enabled)
        self.unfixable = self._codes(settings.unfixable)
        self._per_file = [(negated, files, self._codes(names)) for negated, files, names in settings.per_file_ignores]

    def enabled_in(self, path: Path) -> frozenset[str]:
        ignored = [codes for negated, files, codes in self._per_file if files.match_below(self._root, path) != negated]
        return self.enabled.difference(*ignored)

    def _codes(self, selectors: Iterable[str]) -> set[str]:
        return {code for selector in selectors for code, rule in self.catalog.items() if _selects(selector, rule)}

    def _specificity(self, selector: str) -> int:
        return 0 if selector == "ALL" else len(selector)

    def _validate(self, values: Mapping[str, tuple[str, ...]], origin: str) -> None:
        for key, value in values.items():
            plain_key = key.removeprefix("extend-")
            if plain_key == "per-file-ignores":
                value = tuple(selector for entry in value for selector in entry[2])
            elif plain_key not in ("select", "ignore", "unfixable"):
                continue
            for selector in value:
                if not self._codes([selector]):
                    raise UsageError(f"{origin}: in `{key}`, {unknown_rule(selector, self.catalog)}")


def unknown_rule(selector: str, catalog: Mapping[str, RuleInfo]) -> str:
    hint = suggestion(selector, ["ALL", *catalog, *(rule.name for rule in catalog.values())])
    return f"unknown rule `{selector}`.{hint or ' `fxlint rule` lists the rules.'}"


def _selects(selector: str, rule: RuleInfo) -> bool:
    if selector in ("ALL", rule.name):
        return True
    # `F` is no prefix of `FX101`: the letters name a pack, and count as a whole.
    return rule.code.startswith(selector) and rule.code[len(selector) :][:1] in "0123456789"
