_BASE_: source_only.yaml
ADAPTATION:
  METHODS: [MIC]
OUTPUT_DIR: output/street_to_uavid/baselines/mic
