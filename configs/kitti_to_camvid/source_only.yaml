# From KITTI to three of CamVid's videos, one at dusk. A fourth, and BDD100K, are open domains.
MODEL:
  META_ARCHITECTURE: DetailNet
  BACKBONE:
    NAME: TimmStages
  TIMM:
    NAME: resnet18.a1_in1k
    STAGES: [2, 3, 4]
    FROZEN_BATCH_NORM: False
  DETAIL_NET:
    HIDDEN_DIM: 96
    DETAIL_DIM: 0
DATASETS:
  TRAIN: [kitti_semantics_train]
  TARGET: [camvid_compound_train]
  TEST: [camvid_compound_val, camvid_open, bdd100k_labelled]
  TARGET_VIEW: car
  CLASSES: [sky, building, pole, road, sidewalk, tree, traffic sign, fence, car, person]
  ADD_OTHER: False
INPUT:
  CROP:
    SIZE: [192, 192]
  MIN_SIZE_TRAIN: [192, 300]
  MIN_SIZE_TARGET: [220, 320]
  MIN_SIZE_TEST: 270
TEST:
  TILE_SIZE: 192
DATALOADER:
  NUM_WORKERS: 0
SOLVER:
  IMS_PER_BATCH: 4
  BASE_LR: 0.001
  BACKBONE_MULTIPLIER: 0.3
  WARMUP_ITERS: 20
  MAX_GRADIENT_NORM: 0.0
  MAX_ITER: 600
  CHECKPOINT_PERIOD: 1000
OUTPUT_DIR: output/kitti_to_camvid/source_only
