"""Labels as the tools save them, laid on the photos and maps that they belong to.

    labels = read_labels(path, find_footage(inputs))
    labels.names, labels.colours            # by class index; a tool's `background` is `other`
    labels.problems                         # labels that fit no image, or lie off the map
    labels.unlabelled                       # the rest of the footage
    for picture in labels.pictures:         # each photo or map that has labels
        for box in picture.boxes():         # where they lie, so no map is ever held whole
            picture.rasterise(box, size)    # (h, w) uint8, and 255 where nothing is known
        clicks = [mark for mark in picture.marks if mark.kind is Kind.POINT]
        picture.with_marks(clicks)          # the same picture, with the others held out

A mark is a `Shape` (a point, a stroke or an area of one class) or a `Mask` (pixels). Coordinates
are (x, y) in pixels of the picture as it is displayed, from the top left corner of the first
pixel. Labels are made in memory from the same parts:

    marks = [Shape.point(0, x=10.5, y=4.5), Shape.stroke(1, [(0, 0), (9, 9)]), Mask.of(ids)]
    Labels(("roof", "lawn"), [PictureLabels(shot, size, marks)])

What is unlabelled is never filled in here. `Labels.are_complete` says if it is likely background,
and `with_background` makes it so.
"""

from .background import with_background
from .marks import Kind, Mark, Mask, Shape
from .pictures import Labels, PictureLabels
from .reading import read_labels, read_masks

__all__ = [
    "Kind",
    "Labels",
    "Mark",
    "Mask",
    "PictureLabels",
    "Shape",
    "read_labels",
    "read_masks",
    "with_background",
]
