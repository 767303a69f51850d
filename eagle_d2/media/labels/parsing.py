"""Checks on what label files hold, and one way to say that a file is damaged."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from eagle_d2.errors import InputError

from ..box import Size

_WRONG_CONTENT = (
    ValueError, TypeError, AttributeError, IndexError, OverflowError, RecursionError,
    shapely.errors.ShapelyError,
)  # fmt: skip


@contextmanager
def reading(path: Path | str, kind: str) -> Iterator[None]:
    """Turns what a damaged or unexpected file raises into a message that names it."""
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror or error})") from error
    except KeyError as error:
        raise InputError(f"{path}: cannot be read as {kind}, as it lacks {error}.") from error
    except _WRONG_CONTENT as error:
        raise InputError(f"{path}: cannot be read as {kind} ({error})") from error


def text_lines(path: Path) -> dict[int, str]:
    """By number, less empty lines and comments."""
    with reading(path, "text"):
        lines = enumerate(map(str.strip, path.read_text(encoding="utf-8-sig").splitlines()), 1)
        return {number: line for number, line in lines if line and not line.startswith("#")}


def coordinates(values: Any) -> np.ndarray:
    """(N, 2), from pairs or from a flat list."""
    points = np.array(values, float)
    if not points.size or points.size % 2 or points.shape[1:] not in ((), (2,)):
        raise ValueError("a shape needs pairs of x and y")
    if not (abs(points) < 1e9).all():
        raise ValueError("a coordinate is no number, or is far too large")
    return points.reshape(-1, 2)


def class_name(value: Any) -> str:
    if type(value) not in (str, int):
        raise ValueError(f"{value!r} is no name for a class")
    return str(value)


def stated_size(height: Any, width: Any) -> Size | None:
    """None where a file leaves it out."""
    if not (height and width):
        return None
    size = int(float(height)), int(float(width))
    if min(size) < 1:
        raise ValueError(f"{width}x{height} is no size for an image")
    return size
