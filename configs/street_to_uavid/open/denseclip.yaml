_BASE_: eagle.yaml
MODEL:
  META_ARCHITECTURE: DenseCLIP
  DENSE_CLIP: {HIDDEN_DIM: 64, CONTEXT_LAYERS: 1}
  PROMPTS: {CLIP_MODEL: RN50-quickgelu, VIEW_CONDITION: False}
  TIMM: {FROZEN: False, CACHE_FEATURES: False}  # it has no timm backbone
SOLVER:
  BACKBONE_MULTIPLIER: 0.02
OUTPUT_DIR: output/street_to_uavid/open/denseclip
