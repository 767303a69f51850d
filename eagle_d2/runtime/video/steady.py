"""Steady masks: the network sees key frames, and each frame between two takes from both.

So what comes into view is known from the next key frame, and no mask jumps when the network runs.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from eagle_d2.media import Photo, Window
from eagle_d2.media.camera import Camera

from .carrying import Carrier
from .frames import LONGEST_GAP, Key, MaskedFrame
from .motion import Moved, chained, reversed_flow

if TYPE_CHECKING:
    from ..predictor import Predictor
    from .progress import Progress

_MOST_HELD, _MOST_BYTES = 30, 800e6  # of the frames that wait for their key frame
_MOST_NOVELTY = 0.25  # summed over those frames
_MEMORY = 0.5  # the share of earlier key frames in a new one, where it still looks the same


@dataclass
class Steadier:
    """Of one video. Its masks depend on the frames alone, and never on the machine's speed."""

    predictor: Predictor
    single_frames: bool = False  # every frame is a key frame, and takes nothing from another
    progress: Progress | None = None  # that keeps key frames, and may have some already
    gap: float = LONGEST_GAP  # seconds between key frames, at most

    def masked(self, frames: Iterable[Moved]) -> Iterator[MaskedFrame]:
        held: list[Moved] = []
        for moved in frames:
            if moved.flow is None or self.single_frames:
                yield from self._up_to_key(held)
                held = []
                key = self._kept(moved) or self._keep(moved, self._look(moved))
                self._last = Carrier(moved, key.probabilities)
                yield self._frame(moved, key.probabilities, key)
            else:
                held.append(moved)
                if self._is_due(held):
                    yield from self._up_to_key(held)
                    held = []
        yield from self._up_to_key(held)

    def _is_due(self, held: Sequence[Moved]) -> bool:
        return (
            len(held) >= min(_MOST_HELD, _MOST_BYTES / held[-1].frame.image.nbytes)
            or float(held[-1].frame.seconds - self._last.moved.frame.seconds) >= self.gap
            or sum(moved.novelty for moved in held) >= _MOST_NOVELTY
        )

    def _up_to_key(self, held: Sequence[Moved]) -> Iterator[MaskedFrame]:
        """The last of them becomes a key frame."""
        if not held:
            return
        before, (*between, newest) = self._last, held
        steps = [moved.flow for moved in held if moved.flow is not None]
        to_before = list(chained(steps))
        to_after = list(chained(map(reversed_flow, reversed(steps))))
        onwards = list(before.links(held, to_before, to_after[-1]))

        if (key := self._kept(newest)) is None:
            key, link = self._look(newest), onwards[-1]
            seen, share = Carrier(newest, key.probabilities), _MEMORY * link.weights
            remembered = seen.mixed(before.carried(link), seen.groups, (share, 1 - share))
            key = self._keep(newest, key._replace(probabilities=remembered))
        self._last = after = Carrier(newest, key.probabilities)

        earlier = [*reversed(between), before.moved]
        backwards = list(after.links(earlier, to_after, to_before[-1]))[-2::-1] if between else []
        for count, (moved, early, late) in enumerate(
            zip(between, onwards, backwards, strict=False), 1
        ):
            nearness = count / len(held)
            weights = (1 - nearness) * early.weights, nearness * late.weights
            probabilities = after.mixed(before.carried(early), after.carried(late), weights)
            yield self._frame(moved, probabilities, key)
        yield self._frame(newest, key.probabilities, key)

    def _look(self, moved: Moved) -> Key:
        photo = Photo(Window(moved.frame.image), "A frame", Camera())
        return Key(*self.predictor.segmentation(photo, self.predictor.scale_of(photo)).coarse())

    def _kept(self, moved: Moved) -> Key | None:
        return None if self.progress is None else self.progress.key(moved.frame.number)

    def _keep(self, moved: Moved, key: Key) -> Key:
        if self.progress is not None:
            self.progress.keep_key(moved.frame.number, key)
        return key

    def _frame(self, moved: Moved, probabilities: np.ndarray, key: Key) -> MaskedFrame:
        image, seconds, number = moved.frame
        indices, is_key = self.predictor.indices.numpy(), moved is self._last.moved
        return MaskedFrame(
            image, float(seconds), number, probabilities, indices, key, is_key, moved.flow
        )
