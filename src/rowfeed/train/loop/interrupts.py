"""SIGTERM and Ctrl-C, held back until the run has saved itself."""

import signal
import threading
from typing import Any, Self


class Interrupted(BaseException):
    """Leaves the loop, once the checkpoint is written, for the signal to take its usual course."""

    def __init__(self, number: int) -> None:
        self.number = number


class Interrupts:
    """`received` is the number of the signal that waits, or 0. A second Ctrl-C does not wait."""

    def __init__(self, enabled: bool) -> None:
        self.received = 0
        self._enabled = enabled and threading.current_thread() is threading.main_thread()
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        for number in (signal.SIGINT, signal.SIGTERM) if self._enabled else ():
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        if isinstance(error, Interrupted):
            if self._previous.get(error.number) is signal.default_int_handler:
                raise KeyboardInterrupt from None
            signal.raise_signal(error.number)
            raise SystemExit(128 + error.number) from None  # the user's own handler returned
        if error is None and self.received:
            signal.raise_signal(self.received)

    def _note(self, number: int, frame: object) -> None:
        if number == self.received == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number
        # A worker that the same signal kills would make torch raise an error in the middle of an update.
        if hasattr(signal, "SIGCHLD") and callable(signal.getsignal(signal.SIGCHLD)):
            self._previous.setdefault(signal.SIGCHLD, signal.signal(signal.SIGCHLD, signal.SIG_DFL))
