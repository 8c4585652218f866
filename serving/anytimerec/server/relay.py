"""One thread at a time, the leader, takes gRPC calls and answers the quick ones itself.

Handing a call to another thread costs more than answering it. So the leader keeps each call, and gives its place to
another thread only when the call turns out to need waiting or long work.
"""

import threading
from collections.abc import Callable


class _Baton(threading.local):
    pass_on: Callable[[], object] | None = None  # set on the leader's thread alone


baton = _Baton()


def step_aside() -> None:
    """Call this before anything that may take over a millisecond. Off the leader's thread it does nothing."""
    if pass_on := baton.pass_on:
        baton.pass_on = None
        pass_on()
