"""Waits for Gloo in a way that can be given up.

When a connection closes in the middle of a message, Gloo tells nobody, and the wait for that
message lasts until its timeout. So a thread of its own waits, and is then left behind.
"""

import contextlib
import queue
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from ._errors import Disconnected

_SETTLING_S = 0.05  # for a collective to let go of its memory


def within(patience: timedelta, connect: Callable[[], Any]) -> Any:
    """Gloo cannot be stopped while it connects, and its own timeout holds for later work too."""
    replies: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def run() -> None:
        try:
            replies.put(connect())
        except Exception as failure:
            replies.put(failure)

    threading.Thread(None, run, "gradtwin connector", daemon=True).start()
    try:
        reply = replies.get(timeout=patience.total_seconds())
    except queue.Empty:
        raise Disconnected("the members have not all connected") from None
    if isinstance(reply, Exception):
        raise reply
    return reply


class Waiter:
    """It keeps `group` while any of its work is stuck, since freeing that would wait for it."""

    def __init__(self, group: Any, timeout: timedelta) -> None:
        self._timeout = timeout
        self._tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._collectives: list[Any] = []
        self._replies: set[queue.SimpleQueue[RuntimeError | None]] = set()
        self._is_over = False
        threading.Thread(None, self._run, "gradtwin waiter", [group], daemon=True).start()

    def _run(self, _group: Any) -> None:
        for works, reply in iter(self._tasks.get, None):
            try:
                for work in works:
                    work.wait(self._timeout)
                reply.put(None)
            except RuntimeError as failure:
                reply.put(failure)
        for work in self._collectives:
            with contextlib.suppress(RuntimeError):
                work.wait()

    def note(self, collective: Any) -> None:
        """One that runs on Gloo's own threads."""
        self._collectives = [*(w for w in self._collectives if not w.is_completed()), collective]

    def wait(self, works: tuple[Any, ...]) -> None:
        reply: queue.SimpleQueue[RuntimeError | None] = queue.SimpleQueue()
        self._replies.add(reply)
        try:
            self._tasks.put((works, reply))
            failure = Disconnected("the connections are closed") if self._is_over else reply.get()
        finally:
            self._replies.discard(reply)
        if failure:
            raise failure

    def give_up(self) -> None:
        """Call once the connections are closed, or have no more work."""
        end = time.monotonic() + _SETTLING_S
        while time.monotonic() < end and not all(w.is_completed() for w in self._collectives):
            time.sleep(0.001)
        self._is_over = True
        self._tasks.put(None)
        for reply in list(self._replies):
            reply.put(Disconnected("the connections are closed"))
