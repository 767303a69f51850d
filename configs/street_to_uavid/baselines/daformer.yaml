_BASE_: source_only.yaml
ADAPTATION:
  METHODS: [DAFormerTraining]
OUTPUT_DIR: output/street_to_uavid/baselines/daformer
