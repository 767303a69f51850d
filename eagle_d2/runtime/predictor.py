"""A model with its scale and tiling: the whole way from a picture to its class indices."""

import itertools
import logging
import math
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from eagle_d2 import DEFAULT_MODEL, DEFAULT_OPEN_MODEL
from eagle_d2.classes import IGNORE, OTHER, Vocabulary, find_name, name_key
from eagle_d2.classes.class_lists import ClassList
from eagle_d2.errors import InputError
from eagle_d2.media import Box, Photo, Source, open_source
from eagle_d2.media.source import check_size
from eagle_d2.storage import checksum, digest

from .pipeline import Piece, Segmentation, Step
from .scale import Scale, ScaleChoice, WorkingScale
from .settings import IMPLIED, for_this_machine
from .tiles import TileNetwork, Tiling
from .trust import Trust
from .video.frames import LONGEST_GAP, MaskedFrame
from .weights import read_weights

logger = logging.getLogger(__name__)

ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray | Source

_LARGEST_UNTILED = 4096 * 4096  # pixels, as the network sees them
_LARGEST_MAP_TILE = 1024  # larger ones are no faster, and rows of them wait in memory


class Prediction(NamedTuple):
    ids: np.ndarray  # (H, W) uint8 class indices, and 255 where there is no data
    confidence: np.ndarray  # (H, W) uint8: 255 times the top probability, and 0 without data
    trust: Trust


class Predictor:
    """Segments pictures with a zoo model, a released file, a checkpoint or a run's folder.

    `scale` resizes each picture by a factor; by default it is found from the picture. `settings`
    override the model's own, as in `{"TEST.TILE_SIZE": 512}`. `classes` are any names, if the model
    has an open vocabulary; the default model is then the zoo's open one. `other` is added to
    them. `steps` change the probabilities before the classes are chosen.
    """

    def __init__(
        self,
        model: str | Path | None = None,
        scale: ScaleChoice = None,
        settings: Mapping[str, Any] | None = None,
        classes: ClassList | None = None,
        steps: Sequence[Step] = (),
    ) -> None:
        vocabulary = None if classes is None else Vocabulary.requested(classes)
        self.weights = read_weights(model or (DEFAULT_OPEN_MODEL if vocabulary else DEFAULT_MODEL))
        self.settings = own = for_this_machine(
            self.weights.name, self.weights.settings, settings or {}
        )
        self.scale = WorkingScale(
            own["INPUT.MIN_SIZE_TEST"], own["INPUT.MAX_SIZE_TEST"], own["TEST.PIXEL_METRES"], scale
        )
        self.tiling = Tiling(own["TEST.TILE_SIZE"], own["TEST.TILE_OVERLAP"])
        self.network = network = self.weights.build_network(own)
        self.engine: TileNetwork = network.predict_tiles
        self.steps = list(steps)
        self._check_tile_size()
        self._keeps_tile_size = "TEST.TILE_SIZE" in (settings or {}) or bool(network.fixed_size)

        self.classes = (vocabulary or network.vocabulary).names  # in index order
        indices: Sequence[int] = range(len(self.classes))
        if vocabulary and network.open_vocabulary:
            trained = network.classes.names
            words = (vocabulary if network.multilingual else vocabulary.in_english(trained)).words
            # In an order of their own, so that not even rounding depends on the given one.
            indices = sorted(indices, key=lambda index: name_key(words[index][0]))
            network.vocabulary = Vocabulary(
                tuple((words[at][0], *sorted(words[at][1:], key=name_key)) for at in indices)
            )
        elif vocabulary:
            indices = _closed_indices(vocabulary, network.classes.names, self.weights.name)
        # For each of the network's channels, its index among the classes.
        self.indices = torch.tensor(indices, dtype=torch.uint8)
        self.tiling = replace(self.tiling, survey=network.survey())

    def __call__(self, image: ImageLike) -> np.ndarray:
        """(H, W) uint8 class indices, and 255 where the picture holds no data.

        An array is grey, RGB or RGBA, of 8 or 16 bits.
        """
        return self.predict(image).ids

    def predict(self, image: ImageLike) -> Prediction:
        """The class indices, with each pixel's confidence and the picture's trust."""
        with _opened(image) as source:
            check_size(source.name, *source.size)
            ids, trust = np.full(source.size, IGNORE, np.uint8), self.new_trust()
            confidence = np.zeros(source.size, np.uint8)
            for piece in self.pieces(source):
                assert piece.confidence is not None
                ids[piece.box.slices], confidence[piece.box.slices] = piece.ids, piece.confidence
                trust.add(piece.counts)
            return Prediction(ids, confidence, trust)

    def new_trust(self) -> Trust:
        """An empty one, to which the `counts` of pieces are added."""
        return Trust(len(self.classes), len(self.indices))

    def pieces(self, image: ImageLike) -> Iterator[Piece]:
        """The class indices of a picture of any size, for each of its parts that holds data."""
        with _opened(image) as source:
            segmentation = self.segmentation(source, self.scale_of(source))
            yield from filter(None, map(segmentation.piece, segmentation.parts()))

    def stream(
        self, frames: Iterable[ImageLike], rate: float = 30, delay: float = LONGEST_GAP
    ) -> Iterator[np.ndarray]:
        """Steady class indices (H, W) uint8, for each frame of a video or a camera in its order.

        `rate` is in frames a second. A mask comes once the network has seen a frame that is up to
        `delay` seconds later. With 0, it sees every frame, and each mask comes before the next
        frame is taken.
        """
        from eagle_d2.media.video import VideoFrame  # FFmpeg takes a moment to load

        from .video.motion import with_motion
        from .video.steady import Steadier

        if not (0 < rate < math.inf and delay >= 0):
            raise InputError(f"The rate must be above 0 and the delay at least 0: {rate}, {delay}.")
        validity: deque[np.ndarray | None] = deque()  # of the frames that wait for their masks

        def timed(number: int, image: ImageLike) -> VideoFrame:
            with _opened(image) as source:
                pixels, valid = source.whole()
            validity.append(valid)
            # A camera may fill the same array again.
            return VideoFrame(pixels.copy(), number / Fraction(rate), number)

        def with_gaps(frame: MaskedFrame) -> np.ndarray:
            valid = validity.popleft()
            return frame.ids if valid is None else np.where(valid, frame.ids, np.uint8(IGNORE))

        moving = with_motion(itertools.starmap(timed, enumerate(frames)))
        return map(with_gaps, Steadier(self, gap=delay).masked(moving))

    @torch.inference_mode()
    def probabilities(self, image: ImageLike) -> np.ndarray:
        """(C, H, W) float32 in the order of `classes`, and zero where the picture holds no data."""
        with _opened(image) as source:
            check_size(source.name, *source.size)
            whole, total = Box.of(source.size), torch.zeros(len(self.classes), *source.size)
            for band, part in self.segmentation(source, self.scale_of(source)).probabilities(whole):
                if (window := source.read(band)) is not None:
                    part = part.cpu() * (
                        1 if window.valid is None else torch.from_numpy(window.valid)
                    )
                    total[:, *band.slices].index_add_(0, self.indices.long(), part)
            return total.numpy()

    @torch.inference_mode()
    def scale_of(self, image: ImageLike) -> Scale:
        """The size at which the network will see the picture, and why."""
        with _opened(image) as source:
            return self.scale.choose(source, self.settings["MODEL.DEVICE"])

    def segmentation(self, source: Source, scale: Scale) -> Segmentation:
        tiling = self.tiling
        if not tiling.size and (source.is_map or Box.of(scale.size).area > _LARGEST_UNTILED):
            tiling = replace(tiling, size=max(self.scale.short_edge, 512))
        if source.is_map and not self._keeps_tile_size:
            tiling = replace(tiling, size=min(tiling.size, _LARGEST_MAP_TILE))
        trim, engine = self.network.fixed_size is None, self.engine
        if source.place is not None and source.place.transform.determinant > 0:
            engine = partial(_upside_down, engine)  # its rows run northwards
            if tiling.survey:
                tiling = replace(tiling, survey=partial(_upside_down, tiling.survey))
        return Segmentation(
            source, scale.size, tiling, engine, self.steps, self.indices, trim, self.network.device
        )

    def fingerprint(self) -> str:
        """The same for two predictors whose masks mean the same, on whatever machine."""
        # Only what differs from the implied value, so that a new key changes no fingerprint.
        settings = [
            (key, self.settings[key]) for key in IMPLIED if self.settings[key] != IMPLIED[key]
        ]
        words = self.network.vocabulary.words
        return digest((checksum(self.weights.tensors), settings, self.classes, words))

    def _check_tile_size(self) -> None:
        try:
            self.network.check_input_size((self.tiling.size,) * 2, "TEST.TILE_SIZE")
        except InputError as error:
            if self.tiling.size != self.weights.settings["TEST.TILE_SIZE"]:
                raise
            logger.warning("%s was trained with a wrong setting. %s", self.weights.name, error)


def _upside_down(network: TileNetwork, tiles: torch.Tensor) -> torch.Tensor:
    return network(tiles.flip(2)).flip(2)


def _closed_indices(vocabulary: Vocabulary, known: tuple[str, ...], model: str) -> list[int]:
    """Its own classes may be reordered, and left to `other`."""
    words = [word for synonyms in vocabulary.words for word in synonyms]
    if new := [word for word in words if find_name(word, (*known, OTHER)) is None]:
        raise InputError(
            f"{model} has a fixed vocabulary ({', '.join(known)}), so it cannot find "
            f"{', '.join(new)}. {DEFAULT_OPEN_MODEL} takes any names."
        )
    if len(words) > len(vocabulary):
        raise InputError(f"{model} has a fixed vocabulary, so it takes no synonyms.")
    indices = [find_name(name, words) for name in known]
    if OTHER not in words and None in indices:
        raise InputError(f"{model} needs `{OTHER}`, for the rest of {', '.join(known)}.")
    return [words.index(OTHER) if index is None else index for index in indices]


def _opened(image: ImageLike) -> AbstractContextManager[Source]:
    if isinstance(image, Source):
        return nullcontext(image)  # its owner closes it
    if isinstance(image, str | os.PathLike):
        return open_source(Path(image))
    if isinstance(image, Image.Image):
        return Photo.from_image(image)
    return Photo.from_array(np.asarray(image))
