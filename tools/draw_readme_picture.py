"""Draw docs/predictions.jpg: openly licensed pictures, over the default model's masks."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from eagle_d2 import Predictor
from eagle_d2.classes import class_palette
from eagle_d2.data.dataset import datasets_root
from eagle_d2.media import read_image

# Each is a pattern, and which of its files to take. The README credits them.
PICTURES = (
    ("sites/maps/zanzibar.tif", 0),
    ("drone_pool/odm_boruszyn/*", 3),
    ("drone_pool/sind/*", 1),
)
PANEL, MARGIN, LEGEND = (440, 330), 6, 34


def main() -> None:
    predictor = Predictor()
    palette = class_palette(predictor.classes)
    across, down = (length + MARGIN for length in PANEL)
    sheet = Image.new("RGB", (len(PICTURES) * across - MARGIN, 2 * down + LEGEND), "white")
    for column, (pattern, index) in enumerate(PICTURES):
        path = sorted(datasets_root().glob(pattern))[index]
        image = read_image(path)
        blended = (0.4 * image + 0.6 * palette[predictor(path)]).astype(np.uint8)
        for row, pixels in enumerate((image, blended)):
            sheet.paste(ImageOps.fit(Image.fromarray(pixels), PANEL), (column * across, row * down))
    pen, top = ImageDraw.Draw(sheet), 2 * down + MARGIN
    for index, name in enumerate(predictor.classes):
        pen.rectangle(
            (140 * index, top, 140 * index + 20, top + 20), tuple(palette[index].tolist())
        )
        pen.text((140 * index + 28, top), name, "black", ImageFont.load_default(18))
    sheet.save(Path(__file__).parent.parent / "docs/predictions.jpg", quality=85)


if __name__ == "__main__":
    main()
