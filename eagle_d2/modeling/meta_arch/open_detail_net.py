"""provisional"""
from detectron2.modeling import META_ARCH_REGISTRY
from .detail_net import DetailNet
@META_ARCH_REGISTRY.register()
class OpenDetailNet(DetailNet):
    @classmethod
    def is_open(cls, cfg):
        return True
