"""Reading and writing in threads of their own, so that the network need not wait for them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Self

_DEPTH = 3  # how many frames or parts a thread may be ahead or behind


@contextmanager
def ahead[T](items: Iterable[T], depth: int = _DEPTH) -> Iterator[Iterator[T]]:
    """The same items, none of which is None, made a few before they are needed."""
    iterator = iter(items)
    with ThreadPoolExecutor(1) as thread:

        def take() -> Iterator[T]:
            coming = deque(thread.submit(next, iterator, None) for _ in range(depth))
            while (item := coming.popleft().result()) is not None:
                coming.append(thread.submit(next, iterator, None))
                yield item

        yield take()


class Behind:
    """Makes calls in their order: at once, or if `threaded` by the end of its `with`."""

    def __init__(self, threaded: bool, depth: int = _DEPTH) -> None:
        self._depth = depth
        self._thread = ThreadPoolExecutor(1) if threaded else None
        self._calls: deque[Future[None]] = deque()

    def call(self, function: Callable[..., None], *arguments: Any) -> None:
        """It may raise the error of an earlier call."""
        if self._thread is None:
            return function(*arguments)
        self._calls.append(self._thread.submit(function, *arguments))
        self.wait(self._depth)

    def wait(self, left: int = 0) -> None:
        while len(self._calls) > left:
            self._calls.popleft().result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *details: object) -> None:
        if self._thread is not None:
            self._thread.shutdown(cancel_futures=error is not None)
            if error is None:
                self.wait()
