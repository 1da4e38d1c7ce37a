"""Finds the models of some files: factories first, then recordings, then classes to infer."""

import ast
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from fxlint.errors import UsageError
from fxlint.verify.imports import ImportGraph, parse_or_empty
from fxlint.verify.options import Factories, VerifyOptions, absolute_reference
from fxlint.verify.protocol import Recipe
from fxlint.verify.recordings import RecordingError, read_manifest

Tiers = list[list[Recipe]]
"""A class in a later tier is verified only if no model of an earlier one contains it."""

_MODULE_BASES = ("Module", "Sequential", "ModuleList", "ModuleDict")


def find_recipes(
    files: Collection[str],
    graph: ImportGraph,
    root: Path,
    options: VerifyOptions,
    warn: Callable[[str], None],
    infer_only: Collection[tuple[str, str]] | None = None,
) -> Tiers:
    """`infer_only` limits inference to those classes, each a file and a name."""
    factories = [recipe for entry in options.models if (recipe := _configured(entry, files, graph, root))]
    named = {recipe.build for recipe in factories}
    own = (_own_factories(file, graph.tree(file)) for file in files)
    factories += [recipe for recipe in own if recipe and recipe.build not in named]
    if options.run:
        factories.append(Recipe("run", str(root), options.run))
    if options.test_command:
        factories.append(Recipe("tests", str(root), options.test_command))
    outermost, inner, unusable = _recorded(files, root, options.recordings, warn)
    classes = [(file, cls) for file in files for cls in _module_classes(graph.tree(file))] if options.infer else []
    classes = [(file, cls) for file, cls in classes if infer_only is None or (file, cls.name) in infer_only]
    used = {name for _, cls in classes for name in _names_in(cls) if name != cls.name}
    parents = [Recipe("inferred", file, cls.name) for file, cls in classes if cls.name not in used]
    parts = [Recipe("inferred", file, cls.name) for file, cls in classes if cls.name in used]
    return [factories, outermost, inner, parents, parts, unusable]


def _configured(entry: Factories, files: Collection[str], graph: ImportGraph, root: Path) -> Recipe | None:
    build, inputs, split = (each and _locate(each, graph, root) for each in (entry.build, entry.inputs, entry.split))
    file = build.rpartition(":")[0]
    if not file.endswith(".py"):  # an installed module, whose imports are not known
        return Recipe("factory", str(root), entry.name, build, inputs, split=split)
    is_concerned = not graph.reachable_from([file]).isdisjoint(files)
    return Recipe("factory", file, entry.name, build, inputs, split=split) if is_concerned else None


def _locate(reference: str, graph: ImportGraph, root: Path) -> str:
    """The reference with a file in place of a module's name, if the project has just one such file."""
    where, _, name = absolute_reference(reference, root).rpartition(":")
    if where.endswith(".py") and not os.path.isfile(where):
        raise UsageError(f"[tool.fxlint.verify]: the file of the factory `{reference}` does not exist.")
    files = graph.files_named(where)
    return f"{next(iter(files)) if len(files) == 1 else where}:{name}"


def _own_factories(file: str, tree: ast.Module) -> Recipe | None:
    arity: dict[str, bool] = {}
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            positional = len(node.args.posonlyargs + node.args.args)
            given = {"inputs": 1, "split": 2}.get(node.name, 0)
            optional = len(node.args.defaults) + (node.name == "build" and "device" in _names_of(node.args))
            arity[node.name] = positional - optional <= given <= positional
        elif isinstance(node, ast.ImportFrom):
            arity.update({alias.asname or alias.name: True for alias in node.names})
        elif isinstance(node, ast.Assign) and isinstance(node.value, (ast.Name, ast.Attribute, ast.Lambda)):
            arity.update({target.id: True for target in node.targets if isinstance(target, ast.Name)})
    if not (arity.get("build") and arity.get("inputs")):
        return None
    # Many functions are called `split`, and one that cuts a model names the package somewhere in its file.
    has_split = arity.get("split") and any("pipelining" in ast.dump(node) for node in tree.body)
    return Recipe("factory", file, "", f"{file}:build", f"{file}:inputs", split=f"{file}:split" if has_split else "")


def _names_of(signature: ast.arguments) -> list[str]:
    return [each.arg for each in signature.args[: len(signature.args) - len(signature.defaults)]]


def _recorded(
    files: Collection[str], root: Path, folder: Path, warn: Callable[[str], None]
) -> tuple[list[Recipe], list[Recipe], list[Recipe]]:
    outermost: list[Recipe] = []
    inner: list[Recipe] = []
    unusable: list[Recipe] = []
    for path in sorted(folder.glob("*.zip")):
        try:
            manifest = read_manifest(path)
        except RecordingError as error:
            warn(f"{error}. Run `fxlint record` again.")
            continue
        file, *parts = (os.path.realpath(root / name) for name in (manifest.file, *manifest.parts))
        if file in files or (manifest.outermost and os.path.isfile(file) and any(part in files for part in parts)):
            tier = unusable if manifest.problem else outermost if manifest.outermost else inner
            tier.append(Recipe("recorded", file, manifest.name, recording=str(path)))
    return outermost, inner, unusable


def _module_classes(tree: ast.Module) -> Iterator[ast.ClassDef]:
    """The top-level classes that look like modules. The worker has the last word."""
    known = set(_MODULE_BASES)
    for node in tree.body:
        if isinstance(node, ast.ClassDef) and node.bases:
            bases = {ast.unparse(base).partition("[")[0].rpartition(".")[2] for base in node.bases}
            methods = {member.name for member in node.body if isinstance(member, ast.FunctionDef)}
            if bases & known or ("forward" in methods and "Function" not in bases):
                known.add(node.name)
                yield node


def _names_in(node: ast.AST) -> Iterator[str]:
    for child in ast.walk(node):
        if isinstance(child, ast.Name):
            yield child.id
        elif isinstance(child, ast.Attribute):
            yield child.attr


def affected_definitions(
    before: Mapping[str, bytes], after: Mapping[str, bytes], trees: Mapping[str, ast.Module]
) -> set[tuple[str, str]]:
    """The file and name of each top-level definition that differs, or that uses one which does, directly or not."""
    found: set[tuple[str, str]] = set()
    for file in after:
        old = {ast.dump(node) for node in parse_or_empty(before[file]).body}
        for node in parse_or_empty(after[file]).body:
            if ast.dump(node) not in old:
                found |= {(file, name) for name in ([node.name] if isinstance(node, _Definition) else _texts_in(node))}
    # A name that a file does not define may come from any other.
    uses: list[tuple[tuple[str, str], set[tuple[str, str]]]] = []
    for file, tree in trees.items():
        own = {node.name for node in tree.body if isinstance(node, _Definition)}
        for node in tree.body:
            if isinstance(node, _Definition):
                uses.append(((file, node.name), {(file if name in own else "", name) for name in _names_in(node)}))
            elif isinstance(node, ast.ImportFrom):
                uses += [((file, alias.asname), {("", alias.name)}) for alias in node.names if alias.asname]
    while True:
        sought = found | {("", name) for _, name in found}
        users = {user for user, used in uses if user not in found and not used.isdisjoint(sought)}
        if not users:
            return found
        found |= users


_Definition = ast.ClassDef | ast.FunctionDef


def _texts_in(statement: ast.stmt) -> set[str]:
    """The definitions that a statement such as `torch.fx.wrap("name")` or `wrap(name)` is about."""
    arguments = [argument for node in ast.walk(statement) if isinstance(node, ast.Call) for argument in node.args]
    return {ast.unparse(argument).strip("'") for argument in arguments}
