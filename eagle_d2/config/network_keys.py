"""The keys of backbones, heads and prompts. The defaults are those of each part's own paper."""

from detectron2.config import CfgNode


def add_network_keys(cfg: CfgNode) -> None:
    cfg.MODEL.BACKBONE.WEIGHTS = ""  # of one of Detectron2's own backbones, in its formats

    timm = cfg.MODEL.TIMM = CfgNode()
    timm.NAME = "resnet101.tv_in1k"
    timm.WEIGHTS = "pretrained"  # or a file, or "random"
    timm.STAGES = (-4, -3, -2, -1)  # or blocks, whose maps the head gets
    timm.OUTPUT_STRIDE = 0  # 8 or 16 dilates a convolutional network's last stages
    timm.FROZEN = False
    timm.CACHE_FEATURES = False  # of the training crops, on disk; needs FROZEN and a CROP_POOL
    timm.FROZEN_BATCH_NORM = True  # its statistics, scale and shift
    timm.PYRAMID_CHANNELS = 256  # of the four levels that are made from a plain ViT

    head = cfg.MODEL.MASK_FORMER = CfgNode()
    head.HIDDEN_DIM = 256
    head.NUM_HEADS = 8
    head.NUM_QUERIES = 100
    head.ENCODER_LAYERS = 6
    head.ENCODER_FEEDFORWARD_DIM = 1024
    head.DECODER_LAYERS = 9
    head.DECODER_FEEDFORWARD_DIM = 2048
    head.CLASS_WEIGHT = 2.0
    head.MASK_WEIGHT = 5.0
    head.DICE_WEIGHT = 5.0
    head.FOCAL_LOSS = False  # FreeSeg's pointwise mask loss, in place of cross-entropy
    head.NUM_POINTS = 12544  # at which a mask is matched and scored
    head.UNCERTAIN_POINT_SHARE = 0.75  # the rest are uniform

    detail = cfg.MODEL.DETAIL_NET = CfgNode()
    detail.HIDDEN_DIM = 256
    detail.DETAIL_DIM = 32  # 0 leaves the detail branch out
    detail.CONTEXT_BLOCKS = 0  # of 3x3 convolutions among the cells
    detail.DROPOUT = 0.0  # of the backbone's channels
    detail.CLASS_BALANCE = 0.15  # a class weighs its share of the batch to the minus this power
    detail.DICE_WEIGHT = 1.0

    taught = cfg.MODEL.TAUGHT = CfgNode()
    taught.BASE_CLASS_COUNT = 7  # of the DetailNet under a TaughtNet's own layers

    prompts = cfg.MODEL.PROMPTS = CfgNode()
    prompts.ENABLED = True  # False gives the closed-set Mask2Former of Table 1
    prompts.VIEW_CONDITION = True
    prompts.VIEW_TEMPLATE = "captured from the {} view"
    prompts.SWAP_PERIOD = 0  # every n-th source batch takes the target view's prompts; 0: none
    prompts.TEMPLATES = ("{}", "a photo of a {}", "a picture of the {}", "a scene with a {}")
    prompts.CLIP_MODEL = "ViT-B-16-quickgelu"
    prompts.CLIP_WEIGHTS = "openai"  # an open_clip tag, a file, or "random"
    prompts.CLIP_CHECKSUM = ""  # that the weights must have; a released file supplies it
    prompts.INTERACTION_DIM = 2048  # inner width of Semantic Context Interaction

    freeseg = cfg.MODEL.FREESEG = CfgNode()
    freeseg.TASK_VECTORS = 8
    freeseg.CLASS_VECTORS = 16
    freeseg.PROMPT_STAGE = 0.2  # the share of the steps that train the prompts alone
    freeseg.PROMPT_LEARNING_RATE = 0.002
    freeseg.ENSEMBLE = 0.8  # [λ] the model's weight for seen classes, and CLIP's for unseen ones
    freeseg.TUNING_STEPS = 1  # of the prompts on each test tile, given two or more unseen classes
    freeseg.TUNING_ENTROPY = 0.5  # queries under this share of the largest entropy take part
    freeseg.TUNING_LEARNING_RATE = 0.002

    dense_clip = cfg.MODEL.DENSE_CLIP = CfgNode()  # its encoders are PROMPTS.CLIP_MODEL's
    dense_clip.CONTEXT_VECTORS = 8
    dense_clip.CONTEXT_LAYERS = 3
    dense_clip.HIDDEN_DIM = 256

    deeplab = cfg.MODEL.DEEPLAB = CfgNode()
    deeplab.DILATIONS = (6, 12, 18, 24)
    deeplab.DEPTH = False  # DADA's branch

    daformer = cfg.MODEL.DAFORMER = CfgNode()
    daformer.HIDDEN_DIM = 256
    daformer.DILATIONS = (6, 12, 18)

    mit = cfg.MODEL.MIT = CfgNode()
    mit.SIZE = "b5"
    mit.WEIGHTS = "pretrained"  # or a folder in transformers' format, or "random"

    ast = cfg.MODEL.AST = CfgNode()
    ast.SIM_LAYER = ""  # [l] a layer of the timm model, such as layer1; empty leaves AST-Sim out
    ast.NORM_LAYER = ""  # [l'] a later one; empty leaves AST-Norm out
    ast.LATENT_DIM = 64  # of each channel
    ast.KEEP_RESIDUAL = False  # add back what the auto-encoder loses; not in the paper
    ast.LEARNING_RATE = 1e-4  # of the auto-encoders
