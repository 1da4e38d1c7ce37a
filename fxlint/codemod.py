"""fxlint's fixes for `python -m libcst.tool codemod`."""

import argparse
import os
from pathlib import Path

import libcst as cst
from libcst.codemod import CodemodCommand, CodemodContext

from fxlint.api import fix_source
from fxlint.engine.problems import UNCHECKED_CODES


class FixCommand(CodemodCommand):
    """Applies to one file the fixes of `fxlint --fix` that edit no other. It reads the same configuration."""

    DESCRIPTION = "Rewrites PyTorch code that defeats torch.fx tracing and TorchRec's train pipeline."

    def __init__(
        self,
        context: CodemodContext,
        select: str | None = None,
        unsafe_fixes: bool = False,
        config: str | None = None,
        trust_packs: bool = False,
    ) -> None:
        super().__init__(context)
        given = {
            "select": select and select.split(","),
            "unsafe_fixes": unsafe_fixes,
            "config": config,
            "trust_packs": trust_packs,
        }
        self._options = {name: value for name, value in given.items() if value}

    @staticmethod
    def add_args(arg_parser: argparse.ArgumentParser) -> None:
        arg_parser.add_argument("--select", metavar="RULES", help="the rules to fix, with commas between them")
        arg_parser.add_argument("--unsafe-fixes", action="store_true", help="include fixes that may change behaviour")
        arg_parser.add_argument("--config", metavar="PATH", help="fxlint's configuration file")
        arg_parser.add_argument("--trust-packs", action="store_true", help="run the rule packs that it names")

    def transform_module_impl(self, tree: cst.Module) -> cst.Module:
        path = Path(os.path.abspath(self.context.filename or "source.py"))
        result = fix_source(tree.code, path, **self._options)
        for finding in result.remaining:
            is_left_out = finding.fix and finding.fix.paths != {path}
            if is_left_out or finding.code in UNCHECKED_CODES:
                cause = "its fix edits another file, so run `fxlint --fix`" if is_left_out else finding.message
                self.warn(f"{finding.span.path.name}:{finding.span.start.row}: {finding.code}: {cause}")
        for warning in result.warnings:
            self.warn(warning)
        return cst.parse_module(result.source, tree.config_for_parsing) if result.fixed else tree
