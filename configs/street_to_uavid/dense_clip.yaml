# Dense CLIP with no training at all. Training this config only scores it.
MODEL:
  META_ARCHITECTURE: ZeroShotCLIP
DATASETS:
  TEST: [uavid_small_dev]
INPUT:
  MIN_SIZE_TEST: 540
TEST:
  TILE_SIZE: 224
OUTPUT_DIR: output/street_to_uavid/dense_clip
