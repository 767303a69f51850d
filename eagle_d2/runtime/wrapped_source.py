"""The base of sources that change how another is read."""

from eagle_d2.media import Source
from eagle_d2.media.box import Size


class WrappedSource(Source):
    """Stands for another source, which its owner closes."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.name, self.size = source.name, source.size
        self.place, self.camera = source.place, source.camera

    def notes(self) -> list[str]:
        return self._source.notes()

    @property
    def cell(self) -> Size:
        return self._source.cell
