"""Segmenting images, folders and videos into an output folder."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from tqdm import tqdm

from eagle_d2.data import ClassSet, read_image
from eagle_d2.data.footage import Footage, find_footage
from eagle_d2.data.palette import class_palette, uavid_palette
from eagle_d2.data.video import Video, VideoFrame, writing_video
from eagle_d2.errors import InputError
from eagle_d2.storage import atomic_path, refuse_to_replace, spreadsheet_text, write_json

from .layout import KINDS, Destination, check_distinct, plan_destinations
from .predictor import Predictor


class FolderJob:
    """Made before the model is loaded, so that a wrong path is refused at once."""

    def __init__(
        self,
        inputs: Sequence[Path],
        directory: Path,
        kinds: Sequence[str],
        video_frames: bool = False,
        overwrite: bool = False,
    ) -> None:
        self.directory, self.kinds = directory, list(dict.fromkeys(kinds))
        self.frame_kinds = self.kinds if video_frames else []
        self.classes_file, self.areas_file = directory / "classes.json", directory / "areas.csv"
        # An earlier job's results may lie among the inputs.
        earlier = [directory, *(directory / kind for kind in KINDS)]
        self.footage: Footage = find_footage(inputs, earlier if self.classes_file.exists() else ())
        self.destinations = plan_destinations(self.footage.shots, directory)
        outputs = [(path, to.shot) for to in self.destinations for path in self._outputs(to)]
        check_distinct(outputs, [shot.path for shot in self.footage.shots])
        paths = [path for path, _ in outputs]
        refuse_to_replace([self.classes_file, self.areas_file, *paths], overwrite)

    def _outputs(self, to: Destination) -> list[Path]:
        if to.shot.is_video:
            return [to.video, *(to.picture(kind, 0) for kind in self.frame_kinds)]
        return [to.picture(kind) for kind in self.kinds]

    def run(self, predictor: Predictor) -> list[str]:
        """Finish all that can be read, and return a message for each file that cannot."""
        problems = list(self.footage.problems)
        write_json(self.classes_file, predictor.classes)
        writer = _Writer(predictor)
        self.areas_file.unlink(missing_ok=True)
        with self.areas_file.open("w", encoding="utf-8", errors="replace", newline="") as file:
            table = csv.writer(file)
            table.writerow(["file", "frame", *map(spreadsheet_text, predictor.classes)])
            for to in tqdm(self.destinations, unit="file", disable=None):
                try:
                    if to.shot.is_video:
                        areas = list(writer.video(to, self.frame_kinds))
                    else:
                        areas = [writer.image(to, self.kinds)]
                except InputError as error:
                    named = str(to.shot.path) in str(error)
                    problems.append(str(error) if named else f"{to.shot.path}: {error}")
                    continue
                name = spreadsheet_text(str(to.shot.path))
                table.writerows([name, frame, *counts] for frame, counts in enumerate(areas))
                file.flush()
        return problems


class _Writer:
    """Segments one file, saves its pictures, and gives each frame's pixel count by class."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        classes = ClassSet(predictor.classes, add_other=False)
        self.palette = class_palette(classes)
        self.uavid_palette = uavid_palette(classes)

    def image(self, to: Destination, kinds: Sequence[str]) -> list[int]:
        image = read_image(to.shot.path)
        ids = self.predictor(image)
        for kind in kinds:
            _save(self._picture(kind, image, ids), to.picture(kind))
        return self._areas(ids)

    def video(self, to: Destination, kinds: Sequence[str]) -> Iterator[list[int]]:
        video = Video(to.shot.path)
        frames = tqdm(
            video, to.shot.path.name, video.frame_count, False, unit="frame", disable=None
        )
        with writing_video(to.video, video.rate) as write:
            for index, (image, seconds) in enumerate(frames):
                ids = self.predictor(image)
                write(VideoFrame(self._picture("overlay", image, ids), seconds))
                for kind in kinds:
                    _save(self._picture(kind, image, ids), to.picture(kind, index))
                yield self._areas(ids)

    def _picture(self, kind: str, image: np.ndarray, ids: np.ndarray) -> np.ndarray:
        if kind == "ids":
            return ids
        palette = self.uavid_palette if kind == "uavid" else self.palette
        colours = cv2.applyColorMap(ids, palette[:, None])
        return (
            cv2.addWeighted(image, 0.55, colours, 0.45, 0, colours)
            if kind == "overlay"
            else colours
        )

    def _areas(self, ids: np.ndarray) -> list[int]:
        return Image.fromarray(ids).histogram()[: len(self.predictor.classes)]


def _save(pixels: np.ndarray, path: Path) -> None:
    with atomic_path(path) as partial:
        Image.fromarray(pixels).save(partial, compress_level=1, quality=90)
