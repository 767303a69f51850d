_BASE_: source_only.yaml
ADAPTATION:
  METHODS: [CROVIA]
OUTPUT_DIR: output/street_to_uavid/baselines/crovia
