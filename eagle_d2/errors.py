"""What users see as one message, without a traceback."""

from collections.abc import Sequence

NEEDS_DETECTRON2 = (
    "This needs Detectron2, which is not installed; only predicting and exporting do without it. "
    "Run `make env` in a clone of eagle_d2."
)


class InputError(Exception):
    """A file or setting that the user can put right. The message names it and the cause."""


class WriteError(InputError):
    """A file could not be written, as on a full disk."""

    def __init__(self, path: object, cause: object) -> None:
        super().__init__(f"{path} could not be written, and is as it was: {cause}")


class Stopped(KeyboardInterrupt):
    """A run ended on a signal."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.status = 128 + signal_number


def bullet_list(lines: Sequence[str], limit: int = 10) -> str:
    """Indented lines to append to a message, cut off after `limit`."""
    shown = list(lines[:limit])
    if len(lines) > limit:
        shown.append(f"... and {len(lines) - limit} more")
    return "".join(f"\n  {line}" for line in shown)
