"""Draw docs/town.png: a street of the demo town, its labels, and the town from the air.

The picture there shows a DetailNet that demo/eagle.yaml trained on the town's car view alone.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from eagle_d2 import Predictor
from eagle_d2.classes import class_palette
from eagle_d2.data import town

PANEL, MARGIN, TITLE = (320, 240), 6, 28


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="output/demo")
    predictor = Predictor(parser.parse_args().model)
    classes = predictor.network.classes
    palette = class_palette(classes.names)
    street, air = (town.render_view(2003, view) for view in ("car", "drone"))
    indices = np.array([classes.index_of(name) for name in town.CATEGORIES])
    panels = {
        "car view": street.image,
        "has labels": palette[indices[street.labels]],
        "drone view": air.image,
        "gets predicted masks": palette[predictor(air.image)],
    }
    pitch = PANEL[0] + MARGIN
    sheet = Image.new("RGB", (len(panels) * pitch + MARGIN, PANEL[1] + TITLE + MARGIN), "white")
    for column, (title, pixels) in enumerate(panels.items()):
        left = MARGIN + column * pitch
        ImageDraw.Draw(sheet).text((left, 3), title, "black", ImageFont.load_default(18))
        sheet.paste(Image.fromarray(pixels).resize(PANEL), (left, TITLE))
    sheet.save(Path(__file__).parent.parent / "docs/town.png", optimize=True)


if __name__ == "__main__":
    main()
