"""The check of a run's micro-batches, made before anything slow starts."""

from detectron2.config import CfgNode
from torch import nn

from eagle_d2.errors import InputError
from eagle_d2.networks.batch_norm import live_batch_norms


def check_micro_batch(cfg: CfgNode, model: nn.Module) -> None:
    """A batch norm that follows its batch would see only a part of it, and see that twice."""
    live = live_batch_norms(model.train())
    if cfg.SOLVER.MICRO_BATCH and live:
        raise InputError(
            "SOLVER.MICRO_BATCH would change what this network learns, as its batch norm "
            f"{live[0]} follows the batch. Set it to 0, and lower SOLVER.IMS_PER_BATCH if need be."
        )
