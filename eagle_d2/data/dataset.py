"""Where a data set's files lie, and how its images pair with its labels."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from eagle_d2.errors import InputError, bullet_list
from eagle_d2.media.footage import VIDEO_EXTENSIONS, walk
from eagle_d2.media.opening import IMAGE_EXTENSIONS

from .frame import Frame
from .labels import LabelFormat
from .video_frames import video_frames

CAR_VIEW, DRONE_VIEW = "car", "drone"

# Words by which tools tell the two files of a pair apart, as tile_img_0.png and tile_mask_0.png.
_IMAGE_WORDS = frozenset({"img", "image", "rgb", "sat"})
_LABEL_WORDS = frozenset({"mask", "label", "labels", "gt", "seg"})


@dataclass(frozen=True)
class Layout:
    """One way in which a split is laid out.

    Folders are relative to the data set's root, may hold `*`, and are searched with their
    subfolders. An image pairs with the label of the same relative name, less suffix and extension.
    Failing that, the names may differ by words such as `img` and `mask`.
    """

    images: str
    labels: str | None = None
    label_format: LabelFormat | None = None
    image_suffix: str = ""
    label_suffix: str = ""
    in_split: Callable[[str], bool] | None = None  # by name, where one folder holds all splits
    depth: tuple[str, ...] = ()  # folders that may hold 16-bit centimetres, named as the images

    def is_label(self, root: Path, path: str) -> bool:
        """Of a file in the image folder: labels may lie beside the images, or in a subfolder."""
        if self.labels == self.images:
            stem = Path(path).stem
            if self.label_suffix:
                return stem.endswith(self.label_suffix)
            return not _LABEL_WORDS.isdisjoint(_words(stem))
        below_images = self.labels is not None and self.labels.startswith(self.images + os.sep)
        return below_images and Path(path).is_relative_to(root / str(self.labels))


@dataclass
class Listing:
    frames: list[Frame]
    skipped: list[str] = field(default_factory=list)  # files known to be bad in the download
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Dataset:
    name: str
    # A folder under DETECTRON2_DATASETS, an absolute one, or a function that gives one.
    root: str | Callable[[], Path]
    layouts: Sequence[Layout]  # the first one found on disk is used
    view: str = CAR_VIEW
    known_bad: frozenset[str] = frozenset()
    # Each is also scored alone. A frame's is a folder of its path, or starts its name.
    conditions: tuple[str, ...] = ()

    def condition_of(self, image: str) -> str | None:
        path = Path(image)
        words = (path.name.partition("_")[0], *reversed(path.parent.parts[-3:]))
        return next((word for word in words if word in self.conditions), None)

    def depth_files(self) -> dict[str, str]:
        """By image."""
        root, layout = self._locate(labelled=True)
        folders = [root / folder for folder in layout.depth if (root / folder).is_dir()]
        if not folders:
            raise InputError(f"Data set {self.name} has no depth maps in {root}.")
        return {
            frame.image: str(folders[0] / f"{Path(frame.image).stem}.png")
            for frame in self.frames(labelled=True)
        }

    def frames(self, labelled: bool) -> list[Frame]:
        return self.checked_listing(labelled).frames

    def checked_listing(self, labelled: bool) -> Listing:
        listing = self.list_files(labelled)
        if listing.problems:
            raise InputError(f"Data set {self.name}:{bullet_list(listing.problems)}")
        return listing

    @property
    def has_labels(self) -> bool:
        return any(layout.labels is not None for layout in self.layouts)

    def list_files(self, labelled: bool) -> Listing:
        """Without `labelled`, label folders are not looked at and need not exist.

        Videos then give frames too.
        """
        root, layout = self._locate(labelled)
        listing = Listing([])
        is_label = partial(layout.is_label, root)

        def find(folder: str, suffix: str, wanted: Callable[[str], bool]) -> dict[str, str]:
            files = _find_files(root, folder, suffix, listing, wanted)
            return {key: files[key] for key in filter(layout.in_split, files)}

        def is_image(path: str) -> bool:
            return _is_picture(path) and not is_label(path)

        images = find(layout.images, layout.image_suffix, is_image)
        videos = {} if labelled else find(layout.images, layout.image_suffix, _is_video)
        if not images and not videos:
            raise InputError(f"Data set {self.name}: no images in {root / layout.images}")
        bad_images = self.known_bad & images.keys()
        listing.skipped += [images.pop(key) for key in sorted(bad_images)]
        if not labelled:
            listing.frames = [Frame(images[key]) for key in sorted(images)]
            for key in sorted(videos):
                try:
                    listing.frames += [Frame(path) for path in video_frames(videos[key])]
                except InputError as error:
                    listing.problems.append(str(error))
            return listing

        beside = layout.labels == layout.images
        labels = find(
            str(layout.labels),
            layout.label_suffix,
            lambda path: _is_picture(path) and (not beside or is_label(path)),
        )
        if beside and not labels and not layout.label_suffix:
            raise InputError(
                f"Data set {self.name}: no file in {root / layout.images} is named as a mask or "
                "label. Set LABEL_SUFFIX to the end of the labels' names."
            )
        labels = _keyed_as_images(labels, images)
        for key in sorted(images):
            if key in labels:
                listing.frames.append(Frame(images[key], labels[key], layout.label_format))
            else:
                listing.problems.append(f"{images[key]}: no label in {root / str(layout.labels)}")
        orphans = sorted(labels[key] for key in labels.keys() - images.keys() - self.known_bad)
        # Some BDD100K downloads hold a stray mask in place of each known bad frame's own.
        if len(orphans) <= len(bad_images - labels.keys()):
            listing.skipped += orphans
        else:
            listing.problems += [f"{path}: no image in {root / layout.images}" for path in orphans]
        return listing

    def _locate(self, labelled: bool) -> tuple[Path, Layout]:
        if labelled and not self.has_labels:
            raise InputError(f"Data set {self.name} has no labels; it can only be a target.")
        root = self.root() if callable(self.root) else datasets_root() / self.root
        if not root.is_dir():
            raise InputError(
                f"Data set {self.name}: the folder {root} does not exist. Set DETECTRON2_DATASETS "
                "to the folder that holds the data sets (see datasets/README.md)."
            )
        expected = []
        for layout in self.layouts:
            folders = [layout.images, str(layout.labels)] if labelled else [layout.images]
            if all(match_folders(root, folder) for folder in folders):
                return root, layout
            expected.append(" and ".join(str(root / folder) for folder in folders))
        raise InputError(f"Data set {self.name}: folders missing. Expected:{bullet_list(expected)}")


def datasets_root() -> Path:
    return Path(os.environ.get("DETECTRON2_DATASETS", "datasets")).expanduser()


def match_folders(root: Path, pattern: str) -> list[Path]:
    candidates = sorted(root.glob(pattern)) if "*" in pattern else [root / pattern]
    return [folder for folder in candidates if folder.is_dir()]


def _find_files(
    root: Path, pattern: str, suffix: str, listing: Listing, wanted: Callable[[str], bool]
) -> dict[str, str]:
    """Paths by pairing key. Hidden files, such as the `._name` ones of macOS, are passed over."""
    found: dict[str, str] = {}
    for folder in match_folders(root, pattern):
        # UAVid repeats its file names in every sequence, so what `*` matched is part of the key.
        parts = zip(folder.parts[len(root.parts) :], Path(pattern).parts, strict=False)
        prefix = "".join(f"{part}/" for part, given in parts if "*" in given)
        top = os.path.join(folder, "")
        # A folder that may not be read, as lost+found, holds no part of a data set.
        for path in map(str, walk(folder, problems=[])):
            stem = os.path.splitext(path.removeprefix(top))[0]
            if stem.endswith(suffix) and wanted(path):
                key = prefix + stem.removesuffix(suffix)
                if found.setdefault(key, path) != path:
                    listing.problems.append(f"{path}: has the same name as {found[key]}")
    return found


def _is_picture(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in IMAGE_EXTENSIONS


def _is_video(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in VIDEO_EXTENSIONS


def _keyed_as_images(labels: dict[str, str], images: dict[str, str]) -> dict[str, str]:
    """A label with no image of its name takes the key of the one image that it otherwise fits."""
    lone_images = _without_roles(images.keys() - labels.keys())
    renamed = {
        keys[0]: lone_images[plain][0]
        for plain, keys in _without_roles(labels.keys() - images.keys()).items()
        if len(keys) == len(lone_images[plain]) == 1
    }
    return {renamed.get(key, key): path for key, path in labels.items()}


def _without_roles(keys: Iterable[str]) -> dict[tuple[str, ...], list[str]]:
    grouped, roles = defaultdict(list), _IMAGE_WORDS | _LABEL_WORDS
    for key in keys:
        folder, name = os.path.split(key)
        grouped[folder, *(word for word in _words(name) if word not in roles)].append(key)
    return grouped


def _words(name: str) -> list[str]:
    """Its runs of letters, and its numbers. A minus counts where it cannot be a hyphen."""
    return re.findall(r"[^\W\d_]+|(?<![^\W_])-\d+|\d+", name.lower())
