"""Looking at one crop of every frame of a stream, as some stages must before they begin."""

from collections.abc import Callable, Iterator

import torch
from detectron2.evaluation import inference_context
from tqdm import tqdm

from eagle_d2.data import Batch, CropStream
from eagle_d2.modeling import Segmenter
from eagle_d2.networks import Outputs
from eagle_d2.networks.backbones import Styles

_BATCH_SIZE = 8


def survey[T](
    model: Segmenter,
    stream: CropStream,
    view: str,
    look: Callable[[Outputs, Batch], T],
    styles: Styles | None = None,
) -> Iterator[T]:
    """What `look` makes of each batch, in the frames' order. The model is left unchanged."""
    total = -(-len(stream.frames) // _BATCH_SIZE)
    for batch in tqdm(stream.one_epoch(_BATCH_SIZE), "Surveying", total, leave=False, disable=None):
        batch = batch.to(model.device)
        with torch.no_grad(), inference_context(model):
            result = look(model.outputs(batch.images, view, styles=styles), batch)
        yield result
