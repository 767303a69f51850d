# DetailNet on a frozen DINOv2-B, with self-training. docs/results.md shows what each part adds.
MODEL:
  META_ARCHITECTURE: DetailNet
  BACKBONE:
    NAME: TimmStages
  TIMM:
    NAME: vit_base_patch14_reg4_dinov2.lvd142m
    STAGES: [5, 8, 11]  # the middle blocks tell grass from trees, the last one roofs from roads
    FROZEN: True
  DETAIL_NET:
    DROPOUT: 0.5
    DICE_WEIGHT: 3.0
DATASETS:
  IGNORE_MIXED_LABELS: True
ADAPTATION:
  METHODS: [SelfTraining]
  SELF_TRAINING:
    START: 0.7
INPUT:
  COLOUR_JITTER: 0.3
  ROTATION: 180.0
  ROTATION_SHARE: 0.5
  PASTE:
    CLASS: person
  MIN_SIZE_TEST: 1265  # a 16:9 frame then takes 7 by 4 tiles
SOLVER:
  BASE_LR: 0.001
  WARMUP_ITERS: 20
  MAX_GRADIENT_NORM: 0.0
TEST:
  TILE_SIZE: 336
  TILE_OVERLAP: 0.05
