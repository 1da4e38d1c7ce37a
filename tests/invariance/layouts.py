"""Ways to write a file again that leave what it computes alone. Each takes the text and a seeded `Random`."""

import ast
import io
import tokenize
from itertools import groupby

from cli.reformatting import reformatted

_DEFINITIONS = (ast.Module, ast.ClassDef, ast.FunctionDef)
_COMPOUND = (
    ast.ClassDef,
    ast.FunctionDef,
    ast.AsyncFunctionDef,
    ast.If,
    ast.For,
    ast.While,
    ast.With,
    ast.Try,
    ast.Match,
)
_BLOCKS = ("body", "orelse", "finalbody")
_TRACER_TALK = (
    "pipe_split(); pipeline(model, mb_args); from torch.distributed.pipelining import pipeline",
    "import torchrec; TrainPipelineSparseDist(model); EmbeddingBagCollection(tables); self.ebc(batch)",
    "torch.fx.symbolic_trace(self); torch.fx.wrap(forward); def is_leaf_module(ShardedModule); def progress(",
    "torch.jit.script(self); torch.compile(model); model.eval(); self.training = False; from helpers import *",
)


def bare(text, random):
    """No comment or docstring, and each statement on one line."""
    tree = ast.parse(text)
    for node in _with_docstrings(tree):
        node.body = node.body[1:] or [ast.Pass()]
    return ast.unparse(tree) + "\n"


def misleading_comments(text, random):
    """A comment above each line, which would change the findings if it were code."""
    remarks, lines = _remarks(text), []
    for line in bare(text, random).splitlines():
        margin = line.removesuffix(line.lstrip())
        lines += [f"{margin}# {random.choice(remarks)}", f"{line}  # {random.choice(remarks)}"]
    return "\n".join([*lines, *(f"# {remark}" for remark in remarks)]) + "\n"


def misleading_docstrings(text, random):
    """A docstring for each definition, which would change the findings if it were code."""
    remarks, tree = _remarks(text), ast.parse(bare(text, random))
    for node in ast.walk(tree):
        if isinstance(node, _DEFINITIONS):
            chosen = remarks if node is tree else random.sample(remarks, 4)
            node.body.insert(0, ast.Expr(ast.Constant("\n".join(["Examples:", *chosen, ""]))))
    return ast.unparse(tree) + "\n"


def one_token_a_line(text, random):
    """Each statement is wrapped wherever Python allows it, with a backslash where there is no bracket."""
    plain = bare(text, random)
    lines, pieces, depth, in_f_string, previous = plain.splitlines(keepends=True), [], 0, 0, None
    for token in tokenize.generate_tokens(io.StringIO(plain).readline):
        kind, (row, column) = tokenize.tok_name[token.type], token.start
        if kind in ("INDENT", "DEDENT", "NEWLINE", "NL", "ENDMARKER"):
            continue
        if previous is None or previous.end[0] < row:
            pieces.append(f"\n{lines[row - 1][:column]}")
        elif not in_f_string:
            pieces.append("\n" if depth else " \\\n")
        if not in_f_string:
            start = column
        in_f_string += (kind == "FSTRING_START") - (kind == "FSTRING_END")
        if not in_f_string:
            pieces.append(lines[row - 1][start : token.end[1]])
            depth += (token.string in ("(", "[", "{")) - (token.string in (")", "]", "}"))
        previous = token
    return "".join(pieces) + "\n"


def fewest_lines(text, random):
    """Simple statements are joined by semicolons, and follow the colon of a block that holds nothing else."""

    def block(statements):
        """Its lines, without indentation."""
        lines = []
        for is_compound, run in groupby(statements, lambda statement: isinstance(statement, _COMPOUND)):
            if not is_compound:
                lines.append("; ".join(map(ast.unparse, run)))
                continue
            for statement in run:
                lines += compound(statement)
        return lines

    def compound(statement):
        parts = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
        blocks = [each for part in parts for field in _BLOCKS if (each := getattr(part, field, None))]
        originals = [list(each) for each in blocks]
        for number, each in enumerate(blocks):
            each[:] = [ast.Expr(ast.Name(f"BLOCK_{number}"))]
        lines = []
        for line in filter(None, ast.unparse(statement).splitlines()):
            margin, mark, number = line.partition("BLOCK_")
            if not (mark and margin.isspace()):
                lines.append(line)
            elif any(isinstance(each, _COMPOUND) for each in originals[int(number)]):
                lines += [margin + each for each in block(originals[int(number)])]
            else:
                lines[-1] += f" {block(originals[int(number)])[0]}"
        return lines

    return "\n".join(block(ast.parse(bare(text, random)).body)) + "\n"


def random_spacing(text, random):
    return reformatted(bare(text, random), random)


def longer_functions(text, random):
    """Each function starts with a few statements that do nothing, and some with very many."""
    tree = ast.parse(bare(text, random))
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            count = random.choice([1, 7, 7, 7, 30, 130])
            node.body[:0] = ast.parse("".join(f"padding_{n} = {n}\n" for n in range(count))).body
    return ast.unparse(tree) + "\n"


def larger_files(text, random):
    """Some hundred kilobytes of comments, and functions that nothing calls."""
    unused = "".join(f"\n\ndef unused_{n}(value):\n    return value + {n}\n" for n in range(5))
    return text + unused + f"# {'padding ' * 120}\n" * random.choice([0, 20, 150])


LAYOUTS = (
    bare,
    misleading_comments,
    misleading_docstrings,
    one_token_a_line,
    fewest_lines,
    random_spacing,
    longer_functions,
    larger_files,
)


def _with_docstrings(tree):
    return [node for node in ast.walk(tree) if isinstance(node, _DEFINITIONS) and ast.get_docstring(node) is not None]


def _remarks(text):
    """Code that names tracers, and that writes, derives from, builds and compiles what a file has."""
    found = list(_TRACER_TALK)
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ClassDef):
            found += [
                f"class Other({node.name}): self.part = {node.name}(); torch.jit.script({node.name}())",
                f"def __init__(self, part: {node.name}): return {node.name}",
            ]
        elif isinstance(node, ast.FunctionDef):
            found.append(f"torch.fx.wrap('{node.name}'); self.{node.name}(x); def {node.name}(self): pass")
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            found.append(f"model.{node.attr} = None; del self.{node.attr}; self.{node.attr}.append(1)")
        elif isinstance(node, ast.Name) and node.id.isupper():
            found += [f"{node.id}['key'] = 0; {node.id}.update(other)", f"    global {node.id}"]
    return sorted(set(found))
