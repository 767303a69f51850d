"""An output folder's one COCO file, joined from the parts of its finished pictures."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from eagle_d2.errors import InputError
from eagle_d2.storage import atomic_path, files_digest, remove_partial_files

from .layout import Destination
from .outputs.seal import DESCRIPTION, is_users_work, write_sealed
from .record import Entry


class CocoFile:
    def __init__(self, directory: Path, classes: Sequence[str]) -> None:
        self.path = directory / "coco/annotations/instances_default.json"  # as CVAT names it
        self.is_withheld = False  # as the file that is there holds the user's work
        self._classes = classes
        self._joined = ""  # a digest of the parts when they were last joined

    def update(self, files: Iterable[tuple[Entry, Destination]]) -> None:
        parts = [
            path
            for entry, to in files
            if entry.done and "coco" in entry.kinds
            for path in sorted(to.all_existing(["coco"]))
        ]
        if (joined := files_digest(map(str, parts))) == self._joined:
            return
        is_foreign = is_users_work(self.path)
        self.is_withheld = is_foreign and bool(parts)
        if is_foreign:
            return
        remove_partial_files(self.path.parent)
        if parts:
            with atomic_path(self.path) as partial:
                write_sealed(partial, self._members(parts))
        elif self.path.exists():
            self.path.unlink()
        self._joined = joined

    def _members(self, parts: Sequence[Path]) -> Iterator[str]:
        """Only one picture's annotations are held at a time."""
        categories = [
            {"id": number, "name": name, "supercategory": ""}
            for number, name in enumerate(self._classes, 1)
        ]
        head = {"info": {"description": DESCRIPTION}, "licenses": [], "categories": categories}
        yield f'{json.dumps(head)[1:-1]},\n"annotations": ['
        images, count = [], 0
        for number, part in enumerate(parts, 1):
            try:
                image, annotations = json.loads(part.read_bytes())
            except ValueError as error:
                raise InputError(f"{part}: is damaged. Remove it, and it is made again.") from error
            images.append({"id": number} | image)
            for annotation in annotations:
                count += 1
                text = json.dumps({"id": count, "image_id": number} | annotation)
                yield f"{',' if count > 1 else ''}\n{text}"
        yield f'],\n"images": {json.dumps(images)}'
