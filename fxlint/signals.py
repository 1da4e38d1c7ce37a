"""The signals that ask a run to end: Ctrl-C, a polite kill and a closed terminal."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_ENDINGS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def on_ending(handle: Callable[[int], object]) -> Iterator[None]:
    """Give each such signal to `handle`, unless it is ignored, as under `nohup`. Only the main thread gets signals."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in _ENDINGS:
                if signal.getsignal(number) != signal.SIG_IGN:
                    previous = signal.signal(number, lambda number, _: handle(number))
                    restore.callback(signal.signal, number, previous or signal.SIG_DFL)
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold those signals back until the block has ended."""
    received: list[int] = []
    try:
        with on_ending(received.append):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


@contextmanager
def interrupted_once() -> Iterator[None]:
    """Each acts as Ctrl-C does, but only once: a closed terminal sends two, and the second would stop the clean-up."""
    received: list[int] = []

    def interrupt(number: int) -> None:
        received.append(number)
        if len(received) == 1 or number == signal.SIGINT:
            raise KeyboardInterrupt

    with on_ending(interrupt):
        yield
