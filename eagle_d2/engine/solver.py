"""The optimisers and their schedule."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from detectron2.config import CfgNode
from torch import Tensor, nn

from eagle_d2.networks.backbones.backbone import backbones_of

_POSITION_TABLES = (
    "pos_embed", "positional_embedding", "cls_token", "reg_token", "relative_position_bias_table",
)  # fmt: skip


class Solver:
    """One optimiser for the network, and Adam for helpers: modules with their own `learning_rate`.

    The schedule starts anew at each step of `restarts`, and so does the network's optimiser.
    """

    def __init__(
        self,
        cfg: CfgNode,
        module: nn.Module,
        scaler: torch.GradScaler,
        restarts: Iterable[int] = (),
    ) -> None:
        self.options, self.scaler = cfg.SOLVER, scaler
        self.boundaries = sorted({0, *restarts, cfg.SOLVER.MAX_ITER})
        groups = [
            {"params": list(helper.parameters()), "base_lr": helper.learning_rate}
            for helper in module.modules()
            if hasattr(helper, "learning_rate")
        ]
        self.helpers = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True) if groups else None
        self.network = self._network_optimizer(module, set(_parameters(self.helpers)))

    def _network_optimizer(self, root: nn.Module, taken: set[Tensor]) -> torch.optim.Optimizer:
        """Pretrained weights learn more slowly. Norms, biases and embeddings do not decay."""
        by_kind: dict[tuple[bool, bool], list[nn.Parameter]] = defaultdict(list)
        published = {part for backbone in backbones_of(root) for part in backbone.model.modules()}
        for module in root.modules():
            pretrained = module in published
            for name, parameter in module.named_parameters(recurse=False):
                embedding = isinstance(module, nn.Embedding) or name in _POSITION_TABLES
                if parameter.requires_grad and parameter not in taken:
                    by_kind[pretrained, parameter.ndim > 1 and not embedding].append(parameter)
        options = self.options
        groups = [
            {
                "params": parameters,
                "base_lr": options.BASE_LR * (options.BACKBONE_MULTIPLIER if pretrained else 1),
                "weight_decay": options.WEIGHT_DECAY if decays else 0.0,
            }
            for (pretrained, decays), parameters in by_kind.items()
        ]
        if options.OPTIMIZER == "sgd":
            return torch.optim.SGD(groups, momentum=0.9)
        return torch.optim.AdamW(groups, fused=True)

    def schedule(self, step: int) -> float:
        """Linear warm-up times polynomial decay. It depends on the step alone."""
        first = max(boundary for boundary in self.boundaries if boundary <= step)
        end = min(boundary for boundary in self.boundaries if boundary > step)
        if step == first:
            self.network.state.clear()
        warm_up = min((step - first + 1) / (self.options.WARMUP_ITERS + 1), 1)
        factor = warm_up * ((end - step) / (end - first)) ** self.options.POLY_POWER
        for optimizer in self._optimizers():
            for group in optimizer.param_groups:
                group["lr"] = factor * group["base_lr"]
        return factor * self.options.BASE_LR

    def backward(self, loss: Tensor) -> Tensor:
        """Returns the gradient's norm, before the network's is clipped."""
        self.scaler.scale(loss).backward()
        for optimizer in self._with_gradients():
            self.scaler.unscale_(optimizer)
        limit = self.options.MAX_GRADIENT_NORM or math.inf
        norm = nn.utils.clip_grad_norm_(_parameters(self.network), limit, foreach=True)
        gradients = [part.grad for part in _parameters(self.helpers) if part.grad is not None]
        return norm.hypot(nn.utils.get_total_norm(gradients).to(norm.device))

    def step(self) -> None:
        for optimizer in self._with_gradients():
            self.scaler.step(optimizer)
            optimizer.zero_grad()
        self.scaler.update()

    def state_dict(self) -> dict[str, Any]:
        return {
            "optimizers": [optimizer.state_dict() for optimizer in self._optimizers()],
            "scaler": self.scaler.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for optimizer, own in zip(self._optimizers(), state["optimizers"], strict=True):
            optimizer.load_state_dict(own)
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        return [self.network, self.helpers] if self.helpers else [self.network]

    def _with_gradients(self) -> list[torch.optim.Optimizer]:
        return [
            optimizer
            for optimizer in self._optimizers()
            if any(parameter.grad is not None for parameter in _parameters(optimizer))
        ]


def _parameters(optimizer: torch.optim.Optimizer | None) -> list[Tensor]:
    groups = optimizer.param_groups if optimizer else []
    return [parameter for group in groups for parameter in group["params"]]
