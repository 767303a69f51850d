# The recipe of best.yaml. At test time, frozen CLIP shares its classes out among any words.
_BASE_: best.yaml
MODEL:
  META_ARCHITECTURE: OpenDetailNet
INPUT:
  ROTATION_SHARE: 0.0
OUTPUT_DIR: output/street_to_uavid/open_vocab
