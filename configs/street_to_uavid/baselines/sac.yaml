_BASE_: source_only.yaml
ADAPTATION:
  METHODS: [SAC]
OUTPUT_DIR: output/street_to_uavid/baselines/sac
