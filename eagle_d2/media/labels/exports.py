"""Folders of masks with a list of their classes, as CVAT, Pascal VOC and Roboflow lay them out."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from eagle_d2.classes import IGNORE, OTHER
from eagle_d2.errors import InputError
from eagle_d2.spacing import evenly_spaced

from ..opening import displayed_size
from ..source import MAX_PIXELS
from .collector import Collector, Format, Sheet
from .legends import CAMVID_LEGEND, MASK_LEGENDS, legend_finder, read_legend
from .marks import Mark, Mask
from .mask_files import Decoder, mask_on

MASKS = Format("masks")
MASK_EXTENSIONS = (".png", ".tif", ".tiff", ".bmp")

_CLASS_FOLDERS = ("SegmentationClass", "SegmentationClassPNG")
_VOC_FOLDER = re.compile(r"Segmentation(Class|Object).*")
_MASK_FOLDER = re.compile(r"masks?|labels?|annotations?|gt|.*annot", re.IGNORECASE)
_MASK_ENDING = re.compile(r"[_.-](mask|labels?|gt|seg)$", re.IGNORECASE)
_SAMPLED_MASKS = 15  # from which it is judged whether most are blank


def find_masks(top: Path, files: Sequence[Path], footage: Collection[Path]) -> list[Path]:
    """By the first sign that any file below `top` shows. `footage` holds resolved paths."""
    pictures = [path for path in files if path.suffix.lower() in MASK_EXTENSIONS]
    return (
        [path for path in pictures if _is_of_voc(path)]
        or [path for path in pictures if is_named(top, path)]
        or [path for path in pictures if path.resolve() not in footage]
    )


def is_named(top: Path, path: Path) -> bool:
    """Whether its name, or a folder between it and `top`, calls it a mask."""
    in_folder = any(map(_MASK_FOLDER.fullmatch, path.parent.relative_to(top).parts))
    return in_folder or _is_of_voc(path) or _picture_stem(path) != path.stem


def _picture_stem(mask: Path) -> str:
    """Less the ending that calls it a mask. Away from CamVid's list, `_L` may be a left camera."""
    if mask.stem.endswith("_L") and legend_finder((CAMVID_LEGEND,))(mask.parent):
        return mask.stem.removesuffix("_L")
    return _MASK_ENDING.sub("", mask.stem)


def _is_of_voc(path: Path) -> bool:
    return not {*path.absolute().parts}.isdisjoint(_CLASS_FOLDERS)


def is_by_product(path: Path) -> bool:
    """Whether it is one of VOC's pictures of instances or for looking at, and so is no footage."""
    return any(map(_VOC_FOLDER.fullmatch, path.parent.parts))


def read_exported(masks: Sequence[Path], collector: Collector, skips_blanks: bool) -> list[Path]:
    """Gives the legends that it has read."""
    find_legend, sheets, legends = legend_finder(MASK_LEGENDS), [], dict[Path, Decoder]()
    for path in masks:
        if (legend := find_legend(path.parent)) is None:
            raise InputError(
                f"{path}: nothing says what its values mean. Put a labelmap.txt in or above its "
                "folder, with lines such as `road:128,64,128::`, or a classes.txt with the name of "
                "each id on a line, from 0."
            )
        if legend not in legends:
            own = (at for at in masks if find_legend(at.parent) == legend)
            legends[legend] = Decoder.of(read_legend(legend), collector.classes).fitted_to(own)
        with collector.fitting(path):
            name = path.absolute().with_suffix("")
            match = collector.index.find(name.parent / _picture_stem(path), name)
            mask = mask_on(match.shot, path, legends[legend])
            sheets.append(Sheet(path, MASKS, match, displayed_size(match.shot.path), [mask]))
    for sheet in _without_unfinished(sheets, collector) if skips_blanks else sheets:
        collector.add(sheet)
    return list(legends)


def _without_unfinished(sheets: list[Sheet], collector: Collector) -> list[Sheet]:
    names = collector.classes.names
    background = names.index(OTHER) if OTHER in names else IGNORE

    def is_blank(mask: Mark) -> bool:
        assert isinstance(mask, Mask)
        return mask.box.area <= MAX_PIXELS and bool((mask.read(mask.box) == background).all())

    sample = evenly_spaced(sheets, _SAMPLED_MASKS)
    if 3 * sum(is_blank(sheet.marks[0]) for sheet in sample) <= len(sample):
        return sheets
    blank = dict.fromkeys(sheet.file for sheet in sheets if is_blank(sheet.marks[0]))
    if not collector.are_unfinished(list(blank), len(sheets)):
        return sheets
    return [sheet for sheet in sheets if sheet.file not in blank]
