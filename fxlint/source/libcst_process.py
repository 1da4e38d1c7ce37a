"""Asks LibCST whether text is valid Python, in a process of its own: its native parser can crash or run away.

Run as a script, this file is that process. It imports nothing from fxlint.
"""

import atexit
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import lru_cache

MAX_SECONDS = 30
MAX_MEMORY_BYTES = 2 * 2**30

_helpers: dict[int, "subprocess.Popen[str]"] = {}
"""By the process that started each, since a forked worker cannot share its parent's."""


class ParserDied(Exception):
    """The parser crashed, or passed its cap on time or memory."""


@lru_cache(maxsize=32)
def is_valid(text: str) -> bool:
    if os.getpid() not in _helpers:
        # The helper finds LibCST where this process would, and never in the folder being checked.
        search_path = [folder for folder in sys.path if folder not in ("", os.getcwd())]
        command = [sys.executable, "-I", __file__, *search_path]
        pipes = subprocess.PIPE
        _helpers[os.getpid()] = subprocess.Popen(
            command, stdin=pipes, stdout=pipes, stderr=subprocess.DEVNULL, text=True
        )
    helper = _helpers[os.getpid()]
    assert helper.stdin and helper.stdout
    answer = ""
    with suppress(OSError):
        print(json.dumps(text), file=helper.stdin, flush=True)
        answer = helper.stdout.readline()
    if not answer:
        _stop()
        raise ParserDied
    return answer.strip() == "valid"


@atexit.register
def _stop() -> None:
    if helper := _helpers.pop(os.getpid(), None):
        helper.kill()
        helper.communicate()


def _serve() -> None:
    sys.path[:] = sys.argv[1:]
    import libcst

    if sys.platform != "win32":
        import resource

        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    set_alarm = getattr(signal, "alarm", lambda seconds: 0)
    for request in sys.stdin:
        set_alarm(MAX_SECONDS)
        try:
            libcst.parse_module(json.loads(request))
            print("valid", flush=True)
        except (libcst.ParserSyntaxError, libcst.CSTValidationError):
            print("invalid", flush=True)
        set_alarm(0)


if __name__ == "__main__":
    _serve()
