"""Switches that a caller sets around a forward pass, and that layers deep inside it read."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Mode[T]:
    """`Segmenter.outputs` carries it into the backward pass, where micro-batches run again."""

    def __init__(self, default: T) -> None:
        self._variable = ContextVar("mode", default=default)

    @property
    def value(self) -> T:
        return self._variable.get()

    @contextmanager
    def __call__(self, value: T) -> Iterator[T]:
        token = self._variable.set(value)
        try:
            yield value
        finally:
            self._variable.reset(token)
