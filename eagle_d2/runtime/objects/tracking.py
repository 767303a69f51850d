"""Giving each object one number for as long as it is in a video.

Lengths are in an object's own size and times in seconds, so any resolution and rate will do.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from .found import Found, TrackedFrame

_PROOF_SECONDS = 0.4  # that a thing must be seen for; anything briefer is a flicker
_MEMORY_SECONDS = 3.0  # for which a thing is expected back, as from under a tree
_SETTLING_SECONDS = 0.3  # over which its velocity is averaged
_REACH = 0.7  # sizes, between where it is expected and where it is found
_DRIFT = 0.25  # sizes a second by which the reach grows, with as much of its own speed
_OTHER_COLOUR = 60  # a distance in RGB, beyond which a thing that comes back is another
_FASTEST = 6.0  # sizes a second, of a thing whose velocity is not known yet


@dataclass
class _Track:
    name: str
    centre: np.ndarray  # (x, y) where it is expected in the latest frame
    size: float  # the side of a square with its box's area
    colour: np.ndarray  # RGB
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))  # over the ground
    seen: float = 0  # seconds in all
    unseen: float = 0  # seconds since it was last found
    sightings: int = 1
    number: int | None = None  # once it is proven

    @property
    def is_over(self) -> bool:
        return self.unseen > (_MEMORY_SECONDS if self.number else _PROOF_SECONDS)

    @property
    def reach(self) -> float:
        if self.sightings == 1:
            return self.size * (_REACH + _FASTEST * min(self.unseen, _PROOF_SECONDS))
        drift = _DRIFT * (self.size + np.hypot(*self.velocity))
        return _REACH * self.size + drift * self.unseen

    def follow(self, centre: np.ndarray, size: float, colour: np.ndarray) -> None:
        share = min(self.unseen / _SETTLING_SECONDS, 1)
        # A box that grows or shrinks is partly hidden, so its centre says little of its speed.
        steadiness = (min(size, self.size) / max(size, self.size)) ** 4
        surprise = (centre - self.centre) / self.unseen
        self.velocity += max(share, 1 / self.sightings) * steadiness * surprise
        self.size += share * (size - self.size)
        self.colour = self.colour + share * (colour - self.colour)
        self.centre, self.unseen, self.sightings = centre, 0, self.sightings + 1


class Tracker:
    """It holds each frame back until it knows which of its objects are real."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._waiting: deque[tuple[TrackedFrame, list[_Track]]] = deque()
        self._count = 0
        self._times: tuple[float, float] | None = None  # of the first frame and the latest
        self._step = 0.0

    def add(
        self, frame: TrackedFrame, image: np.ndarray, motion: np.ndarray | None
    ) -> list[TrackedFrame]:
        """Gives the frames that are now settled. Times must rise.

        `motion` is the (3, 3) homography from the last frame, or None after a cut.
        """
        first, last = self._times or (frame.seconds, frame.seconds)
        self._times, self._step = (first, frame.seconds), frame.seconds - last
        self._credit(_PROOF_SECONDS)
        self._tracks = [] if motion is None else [t for t in self._tracks if not t.is_over]
        if motion is not None:
            self._expect(motion)
        self._waiting.append((frame, self._matched(frame.objects, image)))
        return self._settled()

    def finish(self) -> list[TrackedFrame]:
        """The last frames. In a very short video, a thing need be seen for only half of it."""
        first, last = self._times or (0, 0)
        self._credit(min(_PROOF_SECONDS, (last - first + self._step) / 2))
        self._tracks = []
        return self._settled()

    def _credit(self, proof: float) -> None:
        """Those in the latest frame were seen for as long as it was shown."""
        for track in self._tracks:
            track.seen += 0 if track.unseen else self._step
            if track.number is None and track.seen >= proof - 1e-6:
                track.number = self._count = self._count + 1

    def _expect(self, motion: np.ndarray) -> None:
        for track in self._tracks:
            *moved, depth = motion @ (*track.centre, 1)
            track.centre = np.divide(moved, depth) + track.velocity * self._step
            track.unseen += self._step

    def _matched(self, objects: Sequence[Found], image: np.ndarray) -> list[_Track]:
        """Each object's track. Proven ones choose first, and of those the ones just seen."""
        boxes = np.reshape([one.box for one in objects], (-1, 2, 2))[..., ::-1]  # corners' (x, y)
        centres, sizes = boxes.mean(1), np.sqrt([one.box.area for one in objects])
        names = np.array([one.name for one in objects], object)
        colours = np.reshape([_colour(image[one.box.slices]) for one in objects], (-1, 3))
        matched: dict[int, _Track] = {}
        turns = [
            [t for t in self._tracks if t.number and t.unseen <= self._step],
            [t for t in self._tracks if t.number and t.unseen > self._step],
            [t for t in self._tracks if not t.number],
        ]
        for tracks in filter(None, turns):
            costs = cdist([t.centre for t in tracks], centres) / [[t.reach] for t in tracks]
            # Colour counts for more, the longer a thing has been out of sight.
            absence = np.minimum([[t.unseen / _PROOF_SECONDS] for t in tracks], 1)
            unlike = cdist([t.colour for t in tracks], colours) / _OTHER_COLOUR
            costs = np.maximum(costs, absence * unlike)  # (tracks, objects); 1 is no match
            costs[np.array([[track.name] for track in tracks], object) != names] = 1
            costs[:, list(matched)] = 1
            for row, at in zip(*linear_sum_assignment(np.fmin(costs, 1)), strict=True):
                if costs[row, at] < 1:
                    matched[at] = tracks[row]
                    tracks[row].follow(centres[at], sizes[at], colours[at])
        for at, one in enumerate(objects):
            if at not in matched:
                matched[at] = _Track(one.name, centres[at], sizes[at], colours[at])
                self._tracks.append(matched[at])
        return [matched[at] for at in range(len(objects))]

    def _settled(self) -> list[TrackedFrame]:
        undecided, frames = {id(track) for track in self._tracks if not track.number}, []
        while self._waiting and undecided.isdisjoint(map(id, self._waiting[0][1])):
            frame, tracks = self._waiting.popleft()
            pairs = zip(frame.objects, tracks, strict=True)
            real = [one._replace(track=track.number) for one, track in pairs if track.number]
            frames.append(frame._replace(objects=real))
        return frames


def _colour(pixels: np.ndarray) -> np.ndarray:
    """Of the middle of a box, as its corners show the ground."""
    rows, columns = (slice(length // 4, length - length // 4) for length in pixels.shape[:2])
    return pixels[rows, columns].mean((0, 1))
