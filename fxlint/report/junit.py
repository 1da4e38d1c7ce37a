"""JUnit XML: a suite for each file, and a failed case for each finding."""

from itertools import groupby
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fxlint.phrases import shown, visible
from fxlint.report.model import Report


def render(report: Report) -> str:
    root = Element("testsuites", _counts("fxlint", len(report.findings)))
    for path, group in groupby(report.findings, key=lambda finding: finding.span.path):
        findings, name = list(group), visible(shown(path))
        suite = SubElement(root, "testsuite", _counts(name, len(findings)))
        for finding in findings:
            # Viewers merge cases of one name, so the name holds the place.
            title = visible(f"{finding.code} {report.where(finding.span)}")
            case = SubElement(suite, "testcase", name=title, classname=name)
            failure = SubElement(case, "failure", type=finding.code, message=visible(finding.message))
            text = "\n".join([f"{report.where(finding.span)}: {finding.message}", *report.details(finding)])
            failure.text = "\n".join(map(visible, text.split("\n")))
    if not report.findings:
        # Some viewers fail a report that has no cases.
        SubElement(SubElement(root, "testsuite", _counts("fxlint", 0)), "testcase", name="fxlint", classname="fxlint")
    indent(root)
    body = tostring(root, encoding="unicode").encode("ascii", "xmlcharrefreplace").decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


def _counts(name: str, failures: int) -> dict[str, str]:
    return {"name": name, "tests": str(max(failures, 1)), "failures": str(failures), "errors": "0"}
