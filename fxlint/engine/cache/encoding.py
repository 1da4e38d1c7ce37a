"""Findings and verdicts as JSON values. A cache lies in the checked project, so it must not be a pickle."""

from typing import Any

from fxlint.coverage import Owners, Survey, Wrapper
from fxlint.findings import Edit, Finding, Fix, LookupVerdict, Note, Position, Span, Verdict
from fxlint.source.dependencies import path_from


def encode_finding(finding: Finding) -> dict[str, Any]:
    fix = finding.fix and {
        **vars(finding.fix),
        "edits": [[_encode_span(span), content] for span, content in finding.fix.edits],
        "claims": sorted(finding.fix.claims),
        "unwritten": sorted(map(str, finding.fix.unwritten)),
    }
    notes = [[_encode_span(span), message] for span, message in finding.notes]
    return {**vars(finding), "span": _encode_span(finding.span), "notes": notes, "fix": fix}


def decode_finding(value: dict[str, Any]) -> Finding:
    if fix := value["fix"]:
        edits = tuple(Edit(_decode_span(span), content) for span, content in fix["edits"])
        unwritten = frozenset(map(path_from, fix["unwritten"]))
        fix = Fix(**{**fix, "edits": edits, "claims": frozenset(fix["claims"]), "unwritten": unwritten})
    notes = tuple(Note(_decode_span(span), message) for span, message in value["notes"])
    lists = {name: tuple(value[name]) for name in ("targets", "needs")}
    return Finding(**{**value, **lists, "span": _decode_span(value["span"]), "notes": notes, "fix": fix})


def encode_lookup(lookup: LookupVerdict) -> dict[str, Any]:
    return {**lookup._asdict(), "path": str(lookup.path), "verdict": lookup.verdict.value}


def decode_lookup(value: dict[str, Any]) -> LookupVerdict:
    return LookupVerdict(**{**value, "path": path_from(value["path"]), "verdict": Verdict(value["verdict"])})


def decode_owners(value: list[Any]) -> Owners:
    (*entries, wrappers), *files = frozen(value)
    return Owners(Survey._make([*entries, tuple(map(Wrapper._make, wrappers))]), *files)


def frozen(value: Any) -> Any:
    """JSON has made lists of the tuples."""
    return tuple(map(frozen, value)) if isinstance(value, list) else value


def _encode_span(span: Span) -> list[Any]:
    return [str(span.path), *span.start, *span.end]


def _decode_span(value: list[Any]) -> Span:
    return Span(path_from(value[0]), Position(*value[1:3]), Position(*value[3:5]))
