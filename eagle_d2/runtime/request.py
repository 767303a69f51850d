"""What a user asks of `predict`, besides the model."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from eagle_d2.errors import InputError
from eagle_d2.media.footage import Shot
from eagle_d2.media.span import WHOLE, Span

from .layout import DRAFTS, MAP_CONFIDENCE, MAP_FILES, OBJECT_LAYER, OBJECTS, PREVIEWS, VIDEO
from .outputs import OUTPUTS

if TYPE_CHECKING:
    from eagle_d2.media.regions import RegionFile

_DEFAULT_KINDS = ("ids", "colour", "overlay")


@dataclass(frozen=True)
class Request:
    save: Sequence[str] | None = None  # kinds of output; None gives the default ones
    video_frames: bool = False
    area: Path | None = None
    bands: Sequence[int] | None = None
    colours: Mapping[str, str] = field(default_factory=dict)
    overwrite: bool = False
    span: Span = WHOLE  # of each video
    single_frames: bool = False  # each frame of a video is segmented as a photo is
    objects: Sequence[str] | None = None  # classes to list, whether or not `save` asks for a list

    def __post_init__(self) -> None:
        known = [kind for kind in OUTPUTS if not kind.startswith("_")]
        for kind in set(self.save or ()) - set(known):
            raise InputError(f"--save has no {kind!r}. It takes: {' '.join(known)}.")

    @cached_property
    def regions(self) -> RegionFile | None:
        if self.area is None:
            return None
        from eagle_d2.media.regions import RegionFile  # its libraries take a moment to load

        return RegionFile(self.area)

    @property
    def lists_objects(self) -> bool:
        return self.objects is not None or OBJECTS in (self.save or ())

    def video_recipe(self, shot: Shot) -> tuple[object, ...]:
        """What changes a video's masks alone. By default nothing does, as in older records."""
        is_plain = not shot.is_video or (self.span == WHOLE and not self.single_frames)
        return () if is_plain else (*map(float, astuple(self.span)), self.single_frames)

    def kinds(self, shot: Shot, is_map: bool = False) -> list[str]:
        """The outputs of one file, in the order in which they are written."""
        asked = [kind for kind in dict.fromkeys(self.save or _DEFAULT_KINDS) if kind != OBJECTS]
        objects = [OBJECTS] if self.lists_objects else []
        if is_map:  # no labelling tool keeps its place, or opens a large one
            asked = [kind for kind in asked if kind not in DRAFTS]
        asked = [*(DRAFTS[kind] for kind in asked if kind in DRAFTS), *asked]
        previews = PREVIEWS if "overlay" in asked else ()
        if shot.is_video:
            # Its overlay is a video. Whatever else is asked for by name is written for each frame.
            named = [kind for kind in asked if self.save and kind not in ("overlay", "uavid")]
            return [VIDEO, *(asked if self.video_frames else named), *objects, *previews]
        if is_map:  # one GeoTIFF holds both its ids and its colours
            return [
                *(kind for kind in asked if kind not in ("ids", "colour", "confidence")),
                *([OBJECT_LAYER, OBJECTS] if objects else []),
                *([MAP_CONFIDENCE] if "confidence" in asked else []),
                *previews,
                *MAP_FILES,
            ]
        return [*asked, *objects, *previews]

    def possible_kinds(self, shot: Shot) -> list[str]:
        """Before it is known whether the file is a map."""
        return list(dict.fromkeys([*self.kinds(shot), *self.kinds(shot, is_map=True)]))
