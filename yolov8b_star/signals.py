"""The signals that ask a process to end: Ctrl-C and a plain `kill`."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

INTERRUPTS = (signal.SIGINT, signal.SIGTERM)


def on_interrupt(handler: Callable[..., object] | signal.Handlers) -> None:
    """Handle both signals in the same way."""
    for number in INTERRUPTS:
        signal.signal(number, handler)


@contextmanager
def restoring_handlers() -> Iterator[None]:
    """Put back whatever handled them before, whoever changes that meanwhile."""
    handlers = {number: signal.getsignal(number) for number in INTERRUPTS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
