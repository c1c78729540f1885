"""Ctrl-C and SIGTERM, as an exception that carries the exit status."""

import multiprocessing
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait
from typing import Any

GRACE_S = 10  # how long a stop waits for a point at which the fit can be saved


class Stopped(SystemExit):
    def __init__(self, number: int) -> None:
        super().__init__(128 + number)


@contextmanager
def stoppable() -> Iterator[None]:
    """A signal first lets the child processes save, and then raises `Stopped`."""
    received: list[int] = []

    def stop(number: int, frame: Any) -> None:
        received.append(number)
        children = multiprocessing.active_children()
        for child in children:
            child.terminate()
        deadline = time.monotonic() + GRACE_S + 5
        for child in children:
            wait([child.sentinel], max(0, deadline - time.monotonic()))
        raise Stopped(number)

    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except Exception:
        if received:  # an import or a library call turned the stop into an error of its own
            raise Stopped(received[0]) from None
        raise
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
