"""SegFormer's Mix Transformer, DAFormer's encoder, from `transformers`."""

from torch import Tensor

from eagle_d2.errors import InputError

from ..pretrained import IMAGENET_DEVIATION, IMAGENET_MEAN, fetching_weights, resized_to_fit
from .amplitude import Styles
from .backbone import LEVELS, Backbone

DEPTHS = {
    "b0": (2, 2, 2, 2),
    "b1": (2, 2, 2, 2),
    "b2": (3, 4, 6, 3),
    "b3": (3, 4, 18, 3),
    "b4": (3, 8, 27, 3),
    "b5": (3, 6, 40, 3),
}


class MiT(Backbone):
    def __init__(self, *, size: str = "b5", weights: str = "pretrained") -> None:
        super().__init__(IMAGENET_MEAN, IMAGENET_DEVIATION)
        try:
            from transformers import SegformerConfig, SegformerModel
        except ImportError as error:
            raise InputError("The MiT backbone needs the package transformers.") from error
        widths = [32, 64, 160, 256] if size == "b0" else [64, 128, 320, 512]
        layout = SegformerConfig(depths=list(DEPTHS[size]), hidden_sizes=widths)
        if weights == "random":
            self.model = SegformerModel(layout)
        else:
            origin = f"nvidia/mit-{size}" if weights == "pretrained" else weights
            with fetching_weights(f"nvidia/mit-{size}", "MODEL.MIT.WEIGHTS", "folder"):
                self.model = SegformerModel.from_pretrained(origin, config=layout)
        self.describe(LEVELS, widths, (4, 8, 16, 32))
        self.train()

    def maps(self, images: Tensor, cached: bool, styles: Styles) -> list[Tensor]:
        images = resized_to_fit(self.normalise(images), 32)
        return self.model(images, output_hidden_states=True).hidden_states
