"""Where a job gets each piece: from the ids that it wrote, from its record, or from the network."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from eagle_d2.classes import IGNORE
from eagle_d2.media import Box

from .areas import Areas
from .board import Board
from .pipeline import Piece, Segmentation


@dataclass
class Supply:
    """Of one picture. The network runs only for what neither of the others holds."""

    segmentation: Segmentation
    areas: Areas
    board: Board
    stem: str
    needs_confidence: bool  # of each pixel
    keeps: bool = True  # new pieces in the record

    def piece(
        self, part: Box, written: Callable[[Box], np.ndarray] | None = None
    ) -> tuple[Piece | None, bool]:
        """None if the part holds no data, and whether the piece is new from the network.

        `written` gives the ids of an earlier job, which hold, as the user may have corrected them.
        """
        if written is None:
            return self._predicted(part)
        ids = written(part)
        if self.needs_confidence and (predicted := self._predicted(part)[0]) is not None:
            return replace(predicted, ids=ids), False
        return (Piece(part, ids) if ids.min() < IGNORE else None), False

    def _predicted(self, part: Box) -> tuple[Piece | None, bool]:
        kept = self.board.part(self.stem, part)
        if kept is not None and not (self.needs_confidence and kept.confidence is None):
            return kept, False
        piece = self.segmentation.piece(part, self.areas.wanted(part))
        if piece is not None and self.keeps:
            kept = piece if self.needs_confidence else replace(piece, confidence=None)  # bulky
            self.board.keep_part(self.stem, kept)
        return piece, True
