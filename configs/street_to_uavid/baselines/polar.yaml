# Trains as source_only.yaml does, and segments drone frames as unrolled strips.
_BASE_: source_only.yaml
TEST:
  POLAR: True
OUTPUT_DIR: output/street_to_uavid/baselines/polar
