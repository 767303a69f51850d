# DenseCLIP at the paper's sizes, without adaptation or a view condition.
_BASE_: Base-Paper.yaml
MODEL:
  META_ARCHITECTURE: DenseCLIP
  PROMPTS: {CLIP_MODEL: RN101-quickgelu, VIEW_CONDITION: False}
ADAPTATION:
  METHODS: []
SOLVER:
  BASE_LR: 0.0001
  WEIGHT_DECAY: 0.0001
  WARMUP_ITERS: 1500
  MAX_GRADIENT_NORM: 0.0
TEST:
  TILE_OVERLAP: 0.33
