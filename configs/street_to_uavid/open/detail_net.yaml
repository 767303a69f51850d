# The recipe of self_trained.yaml. At test time, frozen CLIP chooses among any words.
_BASE_: ../self_trained.yaml
MODEL:
  META_ARCHITECTURE: OpenDetailNet
INPUT:
  ROTATION_SHARE: 0.0
OUTPUT_DIR: output/street_to_uavid/open/detail_net
