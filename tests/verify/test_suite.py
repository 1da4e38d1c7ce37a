"""`--test-command`: the user's own tests as the gate."""

import fcntl
import os
import pty
import signal
import subprocess
import sys
import termios

import pytest
from cli.project import wait_until

from verify.support import Verification, checks, contents, edited, fxlint, is_running, needs_torch, write_project

pytestmark = needs_torch

PRICES = "def gross(net):\n    return net * 1.2\n\n\ndef rounded(price):\n    return round(price)\n"
TESTS = """\
import unittest

from prices import gross, rounded


class Prices(unittest.TestCase):
    def test_gross(self):
        assert gross(10) == 12

    def test_broken_all_along(self):
        assert rounded(2.5) == 3
"""

MODELS = """\
import torch
from torch import nn


class Counted(nn.Module):
    def __init__(self, width):
        super().__init__()

    def forward(self, x):
        return x / len(x)


class Halved(nn.Module):
    def __init__(self, width):
        super().__init__()

    def forward(self, x):
        return x[: len(x) // 2]


class Untested(nn.Module):
    def __init__(self, width):
        super().__init__()

    def forward(self, x):
        return x * len(x)
"""
MODEL_TESTS = """\
import torch
from models import Counted, Halved


def test_counted():
    assert Counted(1)(torch.ones(2)).sum() == 1


def test_halved_takes_a_list():
    assert Halved(1)([1, 2]) == [1]
"""
TYPED = MODELS.replace("self, x)", "self, x: torch.Tensor)")


def against(folder, prices, command):
    write_project(folder / "before", {"prices.py": PRICES, "test_prices.py": TESTS})
    after = write_project(folder / "after", {"prices.py": prices, "test_prices.py": TESTS})
    untouched = contents(after)
    (report,) = Verification(after, "--against", folder / "before", "--test-command", command).models
    assert contents(after) == untouched
    return report


@pytest.mark.parametrize("command", ["pytest -q", "python -m unittest"])
def test_only_a_new_failure_is_blamed(tmp_path, command):
    report = against(tmp_path, edited(PRICES, "1.2", "1.3"), command)
    assert report["status"] == "failed"
    assert "test_gross" in report["reason"] and "all_along" not in report["reason"]


def test_an_old_failure_does_not_stop_a_right_change(tmp_path):
    report = against(tmp_path, edited(PRICES, "net * 1.2", "1.2 * net"), "pytest -q")
    assert checks(report)["tests"]["detail"] == "1 test passed; 1 test failed as on the original"


def test_tests_that_are_no_longer_collected_are_a_failure(tmp_path):
    assert "no longer ran" in against(tmp_path, edited(PRICES, "def rounded", "def whole"), "pytest -q")["reason"]


def test_a_command_that_cannot_see_the_other_version_is_refused(tmp_path):
    done = fxlint(write_project(tmp_path, {"prices.py": PRICES}), "verify", "--test-command", "python -I -c pass")
    assert done.returncode == 2 and "PYTHONPATH" in done.stderr


def test_the_fix_at_fault_and_the_one_that_no_test_runs_are_withheld(tmp_path):
    write_project(tmp_path, {"models.py": TYPED, "test_models.py": MODEL_TESTS}, 'test-command = "pytest -q"')
    done = fxlint(tmp_path, "--fix", "--unsafe-fixes", "--verify", "--device", "cpu")
    assert done.returncode == 1
    assert "at fault: `pytest -q` fails `tests`: 1 test failed: `test_models.py::test_halved" in done.stderr
    assert "1 fix verified, 2 not written." in done.stderr and "unverified" in done.stderr
    assert (tmp_path / "models.py").read_text() == edited(TYPED, "x / len(x)", "x / x.shape[0]")


@pytest.mark.parametrize(("installed", "exit_code"), [("1.2", 1), ("1.3", 1), ("1.1", 2)])
def test_an_installed_copy_runs_each_version_or_is_refused(tmp_path, installed, exit_code):
    for side, factor in (("before", "1.2"), ("after", "1.3")):
        files = {"src/prices/__init__.py": edited(PRICES, "1.2", factor), "tests/test_prices.py": TESTS}
        write_project(tmp_path / side, files)
    write_project(tmp_path / "site-packages", {"prices/__init__.py": edited(PRICES, "1.2", installed)})
    flags = "--against", tmp_path / "before", "--test-command", "pytest -q"
    done = fxlint(tmp_path / "after", "verify", *flags, env={"PYTHONPATH": str(tmp_path / "site-packages")})
    assert done.returncode == exit_code
    assert "test_gross" in done.stdout if exit_code == 1 else "neither version" in done.stderr


def test_lines_count_in_a_forked_child_under_a_strict_pytest_without_its_cache(tmp_path):
    tests = MODEL_TESTS.partition("def test_")[0] + (
        "def work():\n    Counted(1)(torch.ones(2))\n\n\ndef test_in_a_child():\n"
        "    child = __import__('multiprocessing').get_context('forkserver').Process(target=work)\n"
        "    child.start()\n    child.join()\n    assert child.exitcode == 0\n"
    )
    write_project(tmp_path, {"models.py": TYPED, "test_models.py": tests})
    command = "python -m pytest -W error -p no:cacheprovider --strict-config"
    done = fxlint(tmp_path, "--fix", "--unsafe-fixes", "--verify", "--device", "cpu", "--test-command", command)
    assert "1 fix verified, 2 not written." in done.stderr, done.stderr


def test_a_closed_terminal_ends_the_tests_and_leaves_no_folder(tmp_path):
    slow = "import os, time\nopen('new', 'w').write(str(os.getpid()))\nos.rename('new', 'pid')\ntime.sleep(600)\n"
    folder, scratch = write_project(tmp_path / "project", {"models.py": TYPED, "slow.py": slow}), tmp_path / "scratch"
    scratch.mkdir()
    flags = ["--fix", "--unsafe-fixes", "--verify", "--device", "cpu", "--test-command", "python slow.py"]
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "fxlint", *flags],
        cwd=folder,
        env={**os.environ, "TMPDIR": str(scratch)},
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        start_new_session=True,
        preexec_fn=lambda: (signal.signal(signal.SIGHUP, signal.SIG_DFL), fcntl.ioctl(0, termios.TIOCSCTTY, 0)),
    ) as process:
        os.close(terminal)
        wait_until(lambda: process.poll() is not None or (folder / "pid").exists())
        os.close(screen)
        process.send_signal(signal.SIGHUP)  # as the shell does, besides the system
    wait_until(lambda: not is_running((folder / "pid").read_text()), 30)
    assert list(scratch.glob("fxlint-*")) == [] and (folder / "models.py").read_text() == TYPED
