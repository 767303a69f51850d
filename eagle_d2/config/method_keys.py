"""The keys of the adaptation methods. The defaults are those of each method's own paper.

START is the share of the steps that pass before a method's main loss begins. A method's later
stages are shares of the steps too, so SOLVER.MAX_ITER scales a whole run.
"""

from detectron2.config import CfgNode


def add_method_keys(cfg: CfgNode) -> None:
    cfg.ADAPTATION = CfgNode()
    cfg.ADAPTATION.METHODS = ()  # names in ADAPTATION_REGISTRY; none trains on the source only

    cross_view = cfg.ADAPTATION.CROSS_VIEW = CfgNode()
    cross_view.METRIC = "geodesic"  # or "euclidean" (Table 2)
    cross_view.ALPHA = 1.5  # [α] D_x = α D_y
    cross_view.GAMMA = 1.0  # [γ] D_p = γ D_y
    cross_view.IMAGE_WEIGHT = 1.0  # [λ_I]
    cross_view.PROMPT_WEIGHT = 0.5  # [λ_P]
    cross_view.SUBSPACE_DIM = 256  # [N in Eq. 8, D in Table 3]
    cross_view.VECTOR_SIZE = ()  # (height, width) to pool maps to; empty keeps the crop's size
    cross_view.MEMORY_BANK = 0  # recent predictions that span the target subspace; 0: the batch
    cross_view.START = 0.0
    cross_view.SOURCE_PREDICTION = False  # [y_s] the prediction, in place of the ground truth

    regions = cfg.ADAPTATION.REGIONS = CfgNode()  # of RegionCrossView
    regions.START = 0.0
    regions.WEIGHT = 1.0
    regions.PROMPT_WEIGHT = 0.5
    regions.METRIC = "geodesic"  # or a control: "cosine", "joint_pca", or "probe" for hard labels
    regions.SUBSPACE_DIM = 128
    regions.ENCODER = "vit_small_patch14_reg4_dinov2.lvd142m"  # any timm model; it stays frozen
    regions.ENCODER_WEIGHTS = "pretrained"  # as MODEL.TIMM.WEIGHTS
    regions.SIZE = 224  # smaller crops are enlarged to this short edge for the encoder
    regions.CROPS = 320  # labelled ones, from which the bank is drawn
    regions.BANK_SIZE = 500  # regions of each class
    regions.SMOOTHING_STEPS = 3  # of the regions' votes, along the image's edges

    self_training = cfg.ADAPTATION.SELF_TRAINING = CfgNode()
    self_training.START = 0.5
    self_training.WEIGHT = 1.0
    self_training.MOMENTUM = 0.98  # of the teacher's average; 1 keeps the teacher of START
    self_training.THRESHOLD = 0.6  # pixels of which the teacher is less sure are ignored
    self_training.SMOOTHING_STEPS = 2  # of the teacher's probabilities, along the image's edges
    self_training.UNSMOOTHED_CLASSES = ("car", "person")  # small, so smoothing would erode them

    distillation = cfg.ADAPTATION.DISTILLATION = CfgNode()
    distillation.TEACHER = ""  # a zoo name, a weights file or a run's folder
    distillation.FRAMES = 0  # evenly spaced target frames that it labels; 0: all
    distillation.SHORT_EDGES = ()  # at each of which it looks at a frame; empty: at its own alone
    distillation.RARE_CLASS_TEMPERATURE = 0.0  # as DAFormer's, by the teacher's masks; 0: off

    statistics = cfg.ADAPTATION.TARGET_STATISTICS = CfgNode()
    statistics.START = 0.0

    naming = cfg.ADAPTATION.CLIP_NAMING = CfgNode()
    naming.THRESHOLD = 0.5  # CLIP's least probability of an unseen class

    _add_baseline_keys(cfg.ADAPTATION)

    ast = cfg.ADAPTATION.AST = CfgNode()  # its modules are under MODEL.AST
    ast.STAGES = (0.3, 0.35, 0.5)  # where auto-encoding, pre-adaptation and adaptation begin
    ast.PAIRS = "farthest"  # or "random"
    ast.CANDIDATES = 0  # the source frames among which each target frame's partner is mined; 0: all
    ast.THRESHOLD = 0.0  # consistent pixels of less confidence get no pseudo-label either


def _add_baseline_keys(methods: CfgNode) -> None:
    advent = methods.ADVENT = CfgNode()  # DADA and ProDA's warm-up use its discriminator too
    advent.START = 0.0
    advent.WEIGHT = 0.001
    advent.AUXILIARY_WEIGHT = 0.0002  # of DeepLabV2's second head
    advent.ADVERSARIAL = True  # False minimises the entropy itself (MinEnt)
    advent.CHANNELS = 64  # of the discriminator's first layer
    advent.LEARNING_RATE = 1e-4

    dada = methods.DADA = CfgNode()
    dada.DEPTH_WEIGHT = 0.001

    sac = methods.SAC = CfgNode()
    sac.START = 0.5  # until then, target crops only update the batch norms' statistics
    sac.WEIGHT = 5.0
    sac.VIEWS = 4  # of a target crop
    sac.MOMENTUM = 0.99
    sac.UPDATE_PERIOD = 100  # of the teacher

    proda = methods.PRODA = CfgNode()
    proda.START = 0.3  # until then, an adversarial warm-up
    proda.DISTILLATIONS = (0.6, 0.8)  # where each student begins
    proda.STUDENT_WEIGHTS = "pretrained"  # as MODEL.TIMM.WEIGHTS; empty keeps the trained network
    proda.MOMENTUM = 0.999
    proda.PROTOTYPE_RATE = 1e-4
    proda.THRESHOLD = 0.95  # of the labels in distillation

    flow = methods.FLOW = CfgNode()  # of BiMaL and CROVIA, which train it until their START
    flow.SIZE = 128  # to which maps are resized
    flow.SCALES = 4
    flow.COUPLINGS = 8  # at each scale
    flow.CHANNELS = 64
    flow.LEARNING_RATE = 1e-3

    bimal = methods.BIMAL = CfgNode()
    bimal.START = 0.3
    bimal.WEIGHT = 5e-4  # of sums over all dimensions
    bimal.SMOOTHNESS = 1.0  # relative to the likelihood

    crovia = methods.CROVIA = CfgNode()
    crovia.START = 0.3
    crovia.WEIGHT = 1.0
    crovia.ALPHA = 2.0
    crovia.CAP = 100.0  # of each distance

    daformer = methods.DAFORMER = CfgNode()  # MIC uses these too
    daformer.START = 0.0
    daformer.MOMENTUM = 0.999
    daformer.THRESHOLD = 0.968
    daformer.RARE_CLASS_TEMPERATURE = 0.01  # 0 draws source frames evenly
    daformer.RARE_CLASS_PIXELS = 3000  # that a frame must hold of the class, and a crop half
    daformer.FEATURE_DISTANCE_WEIGHT = 0.005
    daformer.THINGS = (
        "person", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle",
        "traffic light", "traffic sign",
    )  # fmt: skip

    mic = methods.MIC = CfgNode()
    mic.WEIGHT = 1.0
    mic.BLOCK = 64  # pixels
    mic.MASKED_SHARE = 0.7
