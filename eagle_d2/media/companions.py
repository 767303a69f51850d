"""The other files on which a picture depends: its place, its mask, or a virtual raster's parts."""

import os
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree


def placing_files(path: Path) -> list[Path]:
    """Its world file, and GDAL's own side file, which may place a JPEG or PNG on the ground."""
    kind = path.suffix[1:].lower()
    world_files = _beside(path, f".{kind[:1]}{kind[-1:]}w", f".{kind}w", ".wld")
    # A TIFF holds its own place, and gains such a file from merely being opened in a GIS.
    return world_files + ([] if kind.startswith("tif") else _beside(path, f"{path.suffix}.aux.xml"))


def projection_files(path: Path) -> list[Path]:
    return _beside(path, ".prj")


def virtual_parts(path: Path, seen: set[Path] | None = None) -> Iterator[Path]:
    """All that a VRT names, through other VRTs too, whether or not it is a file."""
    seen = set() if seen is None else seen
    with path.open("rb") as file:
        if b"<VRTDataset" not in file.read(1024):
            return
    for element in ElementTree.parse(path).iter():
        if element.tag.lower() in ("sourcefilename", "sourcedataset"):
            attributes = {key.lower(): value for key, value in element.items()}
            folder = path.parent if attributes.get("relativetovrt") == "1" else Path()
            part = folder / (element.text or "")
            if part.resolve() not in seen:
                seen.add(part.resolve())
                yield part
                yield from virtual_parts(part, seen) if part.is_file() else ()


def stamp(path: Path) -> list[int]:
    """Sizes and times, which differ once the picture has changed. Empty if it cannot be read."""
    try:
        files = [path, *placing_files(path), *projection_files(path)]
        files += _beside(path, f"{path.suffix}.msk")
        files += virtual_parts(path) if path.suffix.lower() == ".vrt" else ()
        return [fact for at in map(os.stat, files) for fact in (at.st_size, at.st_mtime_ns)]
    except OSError, ElementTree.ParseError:  # it is named when it is read
        return []


def _beside(path: Path, *endings: str) -> list[Path]:
    stem = os.path.splitext(path)[0]
    names = [stem + spelling for ending in endings for spelling in (ending, ending.upper())]
    return [Path(name) for name in names if os.path.isfile(name)]
