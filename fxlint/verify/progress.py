"""Says on standard error what verification is doing."""

import sys
import threading

from fxlint.phrases import visible
from fxlint.verify.report import title
from fxlint.verify.results import ModelReport


class Progress:
    def __init__(self) -> None:
        self._done = self._expected = 0
        self._is_silent = False
        self._lock = threading.Lock()

    def say(self, *lines: str) -> None:
        if not self._is_silent:
            sys.stderr.write("".join(visible(line) + "\n" for line in lines))
            sys.stderr.flush()

    def warn(self, text: str) -> None:
        self.say(f"warning: {text}")

    def silence(self) -> None:
        self._is_silent = True

    def announce_device(self, device: str, name: str, was_chosen: bool) -> None:
        where = f"{device} ({name})" if device != "cpu" else "cpu (no GPU was found)" if was_chosen else "cpu"
        self.say(f"Verifying on {where}.")

    def restart(self) -> None:
        self._done = self._expected = 0

    def expect(self, count: int) -> None:
        self._expected += count

    def finish(self, report: ModelReport | None) -> None:
        with self._lock:
            if report is None:
                self._expected -= 1
                return
            self._done += 1
            self.say(f"[{self._done}/{self._expected}] {title(report)} {report.status}")
