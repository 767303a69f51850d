"""Finishing the step and saving it when a run is told to stop."""

import signal
import threading
from typing import Any, Self

from eagle_d2.errors import Stopped

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class StopRequest:
    """Within it, a first Ctrl-C or SIGTERM is only noted. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.number = 0
        self._earlier: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # no other gets signals
            self._earlier = {number: signal.signal(number, self._note) for number in _SIGNALS}
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    def _note(self, number: int, frame: Any) -> None:
        if self.number == number == signal.SIGINT:
            raise Stopped("Stopped without saving this step.", number)
        self.number = self.number or number
