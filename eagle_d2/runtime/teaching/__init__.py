"""Teaching a model new classes from a few labels, with no Detectron2.

    features = Features(read_weights(DEFAULT_MODEL))    # what the base model sees; kept on disk
    taught = teach(features, labels)                    # seconds, once the features are there
    taught.estimate                                     # from labels that were held out
    write_model(path, taught.model, card)

`examples` turns labels into spots, `features` describes spots, and `learner` knows only those
descriptions. `zoom` and `estimate` hold some of them out. `distilling` makes a small model.
"""

from .distilling import distil
from .features import Features
from .lesson import Taught, teach
from .model_file import write_model

__all__ = ["Features", "Taught", "distil", "teach", "write_model"]
