_BASE_: source_only.yaml
ADAPTATION:
  METHODS: [BiMaL]
OUTPUT_DIR: output/street_to_uavid/baselines/bimal
