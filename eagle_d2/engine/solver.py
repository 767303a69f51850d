"""AdamW and its schedule."""

from collections import defaultdict

import torch
from detectron2.config import CfgNode
from torch import nn

_POSITION_TABLES = ("pos_embed", "cls_token", "reg_token", "relative_position_bias_table")


def build_optimizer(cfg: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
    """Pretrained weights learn more slowly. Norms, biases and embeddings do not decay."""
    groups: dict[tuple[bool, bool], list[nn.Parameter]] = defaultdict(list)
    for module_name, module in model.named_modules():
        pretrained = ".backbone.model." in f".{module_name}."
        for name, parameter in module.named_parameters(recurse=False):
            embedding = isinstance(module, nn.Embedding) or name in _POSITION_TABLES
            if parameter.requires_grad:
                groups[pretrained, parameter.ndim > 1 and not embedding].append(parameter)
    solver = cfg.SOLVER
    return torch.optim.AdamW(
        [
            {
                "params": parameters,
                "lr_multiplier": solver.BACKBONE_MULTIPLIER if pretrained else 1.0,
                "weight_decay": solver.WEIGHT_DECAY if decays else 0.0,
            }
            for (pretrained, decays), parameters in groups.items()
        ],
        fused=True,
    )


def set_learning_rate(cfg: CfgNode, optimizer: torch.optim.Optimizer, step: int) -> float:
    """Linear warm-up times polynomial decay. It depends on the step alone, so it has no state."""
    solver = cfg.SOLVER
    warm_up = min((step + 1) / (solver.WARMUP_ITERS + 1), 1)
    rate = solver.BASE_LR * warm_up * (1 - step / solver.MAX_ITER) ** solver.POLY_POWER
    for group in optimizer.param_groups:
        group["lr"] = rate * group["lr_multiplier"]
    return rate
