# The slow teacher of best.yaml: a head on a frozen DINOv2-L, which CLIP, SigLIP 2 and SAM 2 advise.
_BASE_: self_trained.yaml
MODEL:
  META_ARCHITECTURE: AdvisedNet
  TIMM:
    NAME: vit_large_patch14_reg4_dinov2.lvd142m
    STAGES: [11, 17, 23]
  PROMPTS:
    VIEW_CONDITION: False
    TEMPLATES:
      - a photo of a {} captured from the drone view
      - an aerial photo of {}
      - "{} seen from above"
      - a drone photo of the {}
DATASETS:
  TARGET: []
  TEST: []  # a frame takes it a quarter of a minute
ADAPTATION:
  METHODS: []
INPUT:
  MIN_SIZE_TRAIN: [130, 420]
  MIN_SIZE_TEST: 906  # a 16:9 frame then takes 5 by 3 tiles
  MAX_SIZE_TEST: 1611
DATALOADER:
  CROP_POOL: 900
SOLVER:
  BASE_LR: 0.0015
  MAX_ITER: 1200
OUTPUT_DIR: output/street_to_uavid/teacher
