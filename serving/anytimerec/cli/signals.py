"""Orderly stops."""

import signal
import threading


def stop_on_signals(stop: threading.Event) -> None:
    """Turn Ctrl-C and SIGTERM into an event."""
    for number in signal.SIGINT, signal.SIGTERM:
        # The handler can interrupt `stop.wait()` while that holds the event's lock, so another thread sets it.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
