"""The pinned tools and packages of the speed benchmark, installed once into a cache folder."""

import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

TOOL_VERSIONS = {"torchfix": "0.7.0", "fixit": "2.2.1", "flake8": "7.5.0", "ruff": "0.17.8"}
TORCHEASYREC = "torcheasyrec"
VERSIONS = {
    TORCHEASYREC: "54cac316",
    "kornia": "0.10.0",
    "x-transformers": "2.31.10",
    "transformers": "5.27.1",
    "torchrec": "1.8.0",
    "timm": "1.0.31",
}
"""A commit of TorchEasyRec, and a release on PyPI of each other."""


def _pip(python: Path | str, *arguments: str) -> None:
    subprocess.run([python, "-m", "pip", "--disable-pip-version-check", "--quiet", *arguments], check=True)


class Workspace:
    def __init__(self, root: Path, torcheasyrec: Path | None) -> None:
        self.root = root
        self.torcheasyrec = torcheasyrec

    def tool(self, name: str) -> Path:
        """The tool's executable. Each has its own virtualenv, as they need different versions of LibCST."""

        def install(folder: Path) -> None:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            _pip(folder / "bin" / "python", "install", f"{name}=={TOOL_VERSIONS[name]}")

        return self._once(f"{name}-{TOOL_VERSIONS[name]}", install) / "bin" / name

    def project(self, package: str) -> Path:
        """A folder that holds the package's Python files as the wheel has them, or a checkout of TorchEasyRec."""

        def check_out(folder: Path) -> None:
            subprocess.run(["git", "clone", "--quiet", "--no-checkout", str(self.torcheasyrec), folder], check=True)
            subprocess.run(["git", "checkout", "--quiet", VERSIONS[package]], cwd=folder, check=True)
            _mark_as_project(folder)

        def unpack(folder: Path) -> None:
            with tempfile.TemporaryDirectory() as downloads:
                pin = f"{package}=={VERSIONS[package]}"
                _pip(sys.executable, "download", "--no-deps", "--only-binary=:all:", "--dest", downloads, pin)
                with zipfile.ZipFile(next(Path(downloads).glob("*.whl"))) as wheel:
                    wheel.extractall(folder, [name for name in wheel.namelist() if name.endswith(".py")])
            _mark_as_project(folder)

        return self._once(f"{package}-{VERSIONS[package]}", check_out if package == TORCHEASYREC else unpack)

    def copies(self, package: str, count: int) -> Path:
        """A project of `count` renamed packages, each of which imports itself and no other.

        fxlint knows TorchRec's own classes by their package's name, so a renamed copy would be other work.
        Its copies keep the name, and are each a project of their own inside the folder.
        """
        source, keeps_name = self.project(package) / package, package == "torchrec"
        mention = re.compile(rb"\b%s\b" % package.encode())

        def copy(folder: Path) -> None:
            for name in (f"{package}_{index}" for index in range(count)):
                home = folder / name / package if keeps_name else folder / name
                for path in source.rglob("*.py"):
                    target, text = home / path.relative_to(source), path.read_bytes()
                    target.parent.mkdir(parents=True, exist_ok=True)
                    # The last line keeps anything that is keyed by content from sharing work between copies.
                    target.write_bytes(
                        (text if keeps_name else mention.sub(name.encode(), text)) + f"\n# {name}\n".encode()
                    )
                if keeps_name:
                    _mark_as_project(home.parent)
            _mark_as_project(folder)

        return self._once(f"{package}-{VERSIONS[package]}-times-{count}", copy)

    def _once(self, name: str, make: Callable[[Path], None]) -> Path:
        """The marker comes last, so that an interrupted step is done again."""
        folder, marker = self.root / name, self.root / f"{name}.done"
        if not (marker.exists() and folder.exists()):
            print(f"preparing {name}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            make(folder)
            marker.touch()
        return folder


def _mark_as_project(folder: Path) -> None:
    """Stop the tools' search for configuration here, so that all run with their defaults."""
    (folder / "pyproject.toml").write_text("[tool.fxlint]\n\n[tool.fixit]\nroot = true\n")


def count_lines(path: Path) -> int:
    return sum(file.read_bytes().count(b"\n") for file in ([path] if path.is_file() else path.rglob("*.py")))
