_BASE_: source_only.yaml
ADAPTATION:
  METHODS: [CrossView]
OUTPUT_DIR: output/street_to_uavid/baselines/eagle
