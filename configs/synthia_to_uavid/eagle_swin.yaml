_BASE_: eagle_r101.yaml
MODEL:
  TIMM:
    NAME: swin_base_patch4_window7_224.ms_in22k
OUTPUT_DIR: output/synthia_to_uavid/eagle_swin
