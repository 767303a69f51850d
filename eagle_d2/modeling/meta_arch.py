"""The networks that MODEL.META_ARCHITECTURE can name."""

from detectron2.config import CfgNode
from detectron2.modeling import META_ARCH_REGISTRY

from eagle_d2 import networks

from .segmenter import Segmenter


@META_ARCH_REGISTRY.register()
class EAGLE(Segmenter, networks.EAGLE):
    """Reads MODEL.MASK_FORMER and MODEL.PROMPTS."""

    @classmethod
    def is_open(cls, cfg: CfgNode) -> bool:
        return cfg.MODEL.PROMPTS.ENABLED


@META_ARCH_REGISTRY.register()
class FreeSeg(Segmenter, networks.FreeSeg):
    """Reads MODEL.MASK_FORMER, MODEL.PROMPTS and MODEL.FREESEG."""


@META_ARCH_REGISTRY.register()
class DetailNet(Segmenter, networks.DetailNet):
    """Reads MODEL.DETAIL_NET."""


@META_ARCH_REGISTRY.register()
class OpenDetailNet(Segmenter, networks.OpenDetailNet):
    """Reads MODEL.DETAIL_NET and MODEL.PROMPTS."""


@META_ARCH_REGISTRY.register()
class NamingNet(Segmenter, networks.NamingNet):
    """Reads MODEL.DETAIL_NET and MODEL.PROMPTS, whose CLIP_MODEL must be a SigLIP 2."""


@META_ARCH_REGISTRY.register()
class AdvisedNet(Segmenter, networks.AdvisedNet):
    """Reads MODEL.DETAIL_NET, and the CLIP and the templates of MODEL.PROMPTS."""


@META_ARCH_REGISTRY.register()
class TaughtNet(Segmenter, networks.TaughtNet):
    """Reads MODEL.DETAIL_NET and MODEL.TAUGHT. `eagle-d2 teach` writes its weights."""


@META_ARCH_REGISTRY.register()
class DeepLabV2(Segmenter, networks.DeepLabV2):
    """Reads MODEL.DEEPLAB."""


@META_ARCH_REGISTRY.register()
class DAFormer(Segmenter, networks.DAFormer):
    """Reads MODEL.DAFORMER."""


@META_ARCH_REGISTRY.register()
class DenseCLIP(Segmenter, networks.DenseCLIP):
    """Reads MODEL.DENSE_CLIP and MODEL.PROMPTS."""


@META_ARCH_REGISTRY.register()
class ZeroShotCLIP(Segmenter, networks.ZeroShotCLIP):
    """Reads MODEL.PROMPTS."""
