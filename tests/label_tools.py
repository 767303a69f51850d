"""One small scene, saved as each labelling tool saves it."""

import json

import numpy as np
import pyproj
import shapely
from PIL import Image
from pycocotools import mask as run_length
from pyogrio import raw

from eagle_d2.media.footage import find_footage
from eagle_d2.media.labels import read_labels
from eagle_d2.media.labels.legends import voc_colour

from .helpers import save

HEIGHT, WIDTH = 48, 64
# Class, left, top, right, bottom. The car stands on the road.
OBJECTS = [("road", 0, 24, 64, 48), ("car", 8, 30, 24, 42), ("tree", 40, 6, 56, 18)]
NAMES = ["background", "road", "car", "tree"]
RGB = [(0, 0, 0), (128, 64, 128), (0, 0, 142), (20, 200, 20)]
ORIGIN, PIXEL = (500_000, 5_000_000), 0.1  # as `write_map` places a map


def scene(objects=OBJECTS, rest=""):
    """(H, W) class names."""
    names = np.full((HEIGHT, WIDTH), rest, object)
    for name, left, top, right, bottom in objects:
        names[top:bottom, left:right] = name
    return names


def ids_of(objects=OBJECTS):
    return np.vectorize(NAMES.index)(scene(objects, "background")).astype(np.uint8)


def read(path, *footage, **options):
    return read_labels(path, find_footage(footage), **options)


def named(labels, index=0):
    """(H, W) class names of one picture, empty where nothing is known."""
    table = np.array([*labels.names, *[""] * (256 - len(labels.names))], object)
    return table[labels.pictures[index].rasterise()]


def corners(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text, indent=1), encoding="utf-8")
    return path


def shape(label, points, kind="polygon", **rest):
    return {"label": label, "points": points, "shape_type": kind, **rest}


def write_shapes(path, shapes, size=(HEIGHT, WIDTH), image=None):
    about = {"imagePath": image or f"..\\photos\\{path.stem}.png", "imageData": None}
    return write(path, {"shapes": shapes, "imageHeight": size[0], "imageWidth": size[1]} | about)


def labelme(folder, objects=OBJECTS, stem="a"):
    shapes = [shape(name, corners(*box)) for name, *box in objects]
    return write_shapes(folder / f"{stem}.json", shapes)


def coco(folder, objects=OBJECTS, stem="a", outline=lambda box: [sum(corners(*box), [])]):  # noqa: RUF017
    content = {
        "images": [{"id": 7, "file_name": f"{stem}.png", "height": HEIGHT, "width": WIDTH}],
        "categories": [{"id": at, "name": name} for at, name in enumerate(NAMES)],
        "annotations": [
            {"image_id": 7, "category_id": NAMES.index(name), "segmentation": outline(box)}
            for name, *box in reversed(objects)
        ],
    }
    return write(folder / "annotations/instances_default.json", content)


def packed_runs(inside):
    encoded = run_length.encode(np.asfortranarray(inside, np.uint8))
    return encoded | {"counts": encoded["counts"].decode()}


def listed_runs(inside):
    flat = inside.ravel("F")
    changes = np.flatnonzero(np.diff(flat, prepend=False))
    return {"size": inside.shape, "counts": np.diff([0, *changes, flat.size]).tolist()}


def coco_packed(folder, objects=OBJECTS, stem="a"):
    return coco(folder, objects, stem, lambda box: packed_runs(scene([("x", *box)]) == "x"))


def coco_listed(folder, objects=OBJECTS, stem="a"):
    return coco(folder, objects, stem, lambda box: listed_runs(scene([("x", *box)]) == "x"))


def yolo(folder, objects=OBJECTS, stem="a"):
    write(folder / "data.yaml", "nc: 3\nnames: ['road', 'car', 'tree']\n")
    lines = [
        " ".join(map(str, [NAMES.index(name) - 1, *np.divide(corners(*box), (WIDTH, HEIGHT)).flat]))
        for name, *box in reversed(objects)
    ]
    return write(folder / f"labels/train/{stem}.txt", "".join(f"{line}\n" for line in lines))


def cvat(folder, objects=OBJECTS, stem="a"):
    lines = [f"{name}:{r},{g},{b}::" for name, (r, g, b) in zip(NAMES, RGB, strict=True)]
    save(folder / f"SegmentationClass/{stem}.png", np.array(RGB)[ids_of(objects)])
    save(folder / f"SegmentationObject/{stem}.png", 9 * ids_of(objects))
    write(folder / "ImageSets/Segmentation/default.txt", f"{stem}\n")
    return write(folder / "labelmap.txt", "\n".join(["# label:color_rgb:parts:actions", *lines]))


def voc(folder, objects=OBJECTS, stem="a"):
    image = Image.fromarray(ids_of(objects))
    image.putpalette([channel for index in range(256) for channel in voc_colour(index)])
    (folder / "SegmentationClass").mkdir(parents=True, exist_ok=True)
    image.save(folder / f"SegmentationClass/{stem}.png")
    return write(folder / "class_names.txt", "\n".join(["_background_", *NAMES[1:]]))


def roboflow(folder, objects=OBJECTS, stem="a"):
    save(folder / f"train/{stem}_png.rf.0a1b2c_mask.png", ids_of(objects))
    lines = [f"{at}, {name}" for at, name in enumerate(NAMES)]
    return write(folder / "train/_classes.csv", "\n".join(["Pixel Value, Class", *lines]))


def on_ground(geometry, crs):
    """From a map's pixels."""
    convert = pyproj.Transformer.from_crs(32633, crs, always_xy=True).transform
    return shapely.transform(
        geometry,
        lambda x, y: convert(ORIGIN[0] + PIXEL * x, ORIGIN[1] - PIXEL * y),
        interleaved=False,
    )


def write_layer(path, geometries, fields, crs=4326, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = [np.array(at, object if isinstance(at[0], str) else None) for at in fields.values()]
    packed = shapely.to_wkb(on_ground(geometries, crs))
    kind = "Polygon" if path.suffix == ".shp" else "Unknown"
    raw.write(path, packed, columns, [*fields], crs=f"EPSG:{crs}", geometry_type=kind, **options)
    return path


def layer(path, objects=OBJECTS, crs=4326):
    boxes = [shapely.box(*box) for _, *box in objects]
    return write_layer(path, boxes, {"class": [name for name, *_ in objects]}, crs)


OUTLINE_TOOLS = [labelme, coco, coco_packed, coco_listed, yolo]
MASK_TOOLS = [cvat, voc, roboflow]
