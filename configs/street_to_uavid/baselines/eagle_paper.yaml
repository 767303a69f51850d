# The constraint as the paper states it: between whole images, at every step.
_BASE_: eagle.yaml
ADAPTATION:
  CROSS_VIEW: {START: 0.0, SOURCE_PREDICTION: True}
OUTPUT_DIR: output/street_to_uavid/baselines/eagle_paper
