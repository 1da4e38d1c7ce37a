"""Rules that visit LibCST nodes."""

import textwrap

import pytest

from cli.models import CLEAN, WRAPPED

PACK = """\
import libcst as cst
from libcst.metadata import ParentNodeProvider
from fxlint.visiting import CSTRule
from fxlint.visiting.provider import TraceProvider

class Probe(CSTRule):
    '''A rule for tests.'''
    code, name = "TST001", "probe"
"""
MODEL = """\
import torch
from torch import nn
from torch import relu as rectify
from torchrec import EmbeddingBagCollection

class Model(nn.Module):
    def __init__(self, tables):
        super().__init__()
        self.ebc = EmbeddingBagCollection(tables)
        self.gain = nn.Parameter(torch.ones(1))

    def forward(self, batch):
        ids, dense, gain, scale = batch.sparse, batch.dense, self.gain + 1, 2
        print(scale)  # kept
        if False:
            print(dense)
        return self.ebc(ids), rectify(dense) * gain
"""


def probed(project, methods, *flags, source=MODEL):
    project.write("tools/probe.py", PACK + textwrap.indent(textwrap.dedent(methods), "    "))
    project.configure('rule-packs = ["tools/probe.py"]\nselect = ["TST", "FX0"]')
    project.write("model.py", source)
    return [finding["message"] for finding in project.json("model.py", "--trust-packs", *flags)]


@pytest.mark.parametrize(
    ("fact", "names"),
    [("is_traced", "batch dense gain ids"), ("is_from_batch", "batch dense ids"), ("feeds_lookup", "batch ids")],
)
def test_the_provider_says_what_the_tracer_knows(project, fact, names):
    methods = f"""
    def visit_Name(self, node):
        if self.facts(node).{fact}:
            assert self.get_metadata(TraceProvider, node).{fact}
            self.report(node, node.value)
    """
    assert {message.lower() for message in probed(project, methods)} == set(names.split())


def test_aliases_are_resolved_and_libcsts_providers_work(project):
    methods = """
    def leave_Call(self, node):
        if self.facts(node).library_name == "torch.relu":
            self.report(node, type(self.get_metadata(ParentNodeProvider, node)).__name__)
    """
    assert probed(project, methods) == ["BinaryOperation"]


def test_a_statement_is_replaced_only_where_the_tracer_gets(project):
    methods = """
    def visit_SimpleStatementLine(self, node):
        if "print" in cst.Module([node]).code:
            self.report(node, "Prints", replacement=cst.parse_statement("pass"))
    """
    assert probed(project, methods, "--fix") == []
    assert project.read("model.py") == MODEL.replace("print(scale)", "pass")


def test_a_replacement_gets_the_parentheses_that_it_needs(project):
    methods = """
    def visit_Call(self, node):
        if self.facts(node).library_name == "torch.relu":
            self.report(node, "Rectifies", replacement=cst.parse_expression("dense + 1"))
    """
    assert probed(project, methods, "--fix") == []
    assert project.read("model.py") == MODEL.replace("rectify(dense)", "(dense + 1)")


def test_code_too_deep_for_libcst_is_not_passed_over_in_silence(project):
    source = MODEL.replace("* gain", "* gain" * 200)
    (message,) = probed(project, "def visit_Call(self, node): pass", source=source)
    assert "nested more than 150 levels" in message


@pytest.mark.parametrize(("source", "is_loaded"), [(CLEAN, False), (WRAPPED, True)])
def test_only_a_file_with_a_suspect_pays_for_libcst(project, source, is_loaded):
    project.write("model.py", source)
    code = "import sys, fxlint; fxlint.check_paths('model.py'); print('libcst' in sys.modules)"
    assert project.python("-c", code).out.strip() == str(is_loaded)
