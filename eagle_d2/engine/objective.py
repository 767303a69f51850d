"""What a step minimises."""

import math

from torch import Tensor, nn

from eagle_d2.adaptation import AdaptationMethod, Step
from eagle_d2.modeling import Segmenter
from eagle_d2.networks.network import rows_of
from eagle_d2.networks.pixel_losses import check_labels


class Objective(nn.Module):
    """All losses of a step in one forward call, which is what DDP needs to see."""

    def __init__(self, model: Segmenter, methods: dict[str, AdaptationMethod], steps: int) -> None:
        super().__init__()
        self.model = model
        self.methods = nn.ModuleDict(methods)
        self._methods = list(methods.values())
        self._preparatory_steps = min(math.ceil(model.preparation * steps), steps - 1)
        self._steps = steps

    def progress(self, step: int) -> float:
        """The share that is done after it, of the steps that follow the network's preparation."""
        return (step + 1 - self._preparatory_steps) / (self._steps - self._preparatory_steps)

    def restarts(self) -> list[int]:
        """The steps at which a stage begins that has a schedule of its own."""
        shares = {0.0}.union(*(method.restarts for method in self._methods))
        steps = range(self._steps)
        return [next(step for step in steps if self.progress(step) > share) for share in shares]

    def reads_target(self, progress: float) -> bool:
        return progress > 0 and any(method.reads_target(progress) for method in self._methods)

    def forward(self, step: Step) -> dict[str, Tensor]:
        if step.labelled is not None:
            check_labels(step.source.labels, len(self.model.classes))
        if step.progress <= 0:
            return self._preparatory_losses(step)
        for method in self._methods:
            method.revise(step)
        scalars = {}
        if step.labelled is not None and step.supervised:
            scalars = self.model.supervised_losses(step.source_outputs, step.source.labels)
        for name, method in zip(self.methods, self._methods, strict=True):
            own = method.losses(step) if step.progress > method.start else method.early_losses(step)
            # Two methods may give one name, and neither loss may be lost.
            scalars |= {f"{key}_{name}" if key in scalars else key: own[key] for key in own}
        return {
            name: value if name.startswith("loss_") else value.detach()
            for name, value in scalars.items()
        }

    def _preparatory_losses(self, step: Step) -> dict[str, Tensor]:
        """Each view's losses weigh its share of the batch."""
        views, total = step.source_view, dict[str, Tensor]()
        for view in sorted(set(views)):
            rows = rows_of(views, view)
            images, labels = step.source.images[rows], step.source.labels[rows]
            with self.model.autocast():
                losses = self.model.preparatory_losses(images, labels, view)
            for name, loss in losses.items():
                total[name] = total.get(name, 0) + len(rows) / len(views) * loss
        return total
