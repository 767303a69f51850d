_BASE_: source_only.yaml
ADAPTATION:
  METHODS: [AdvEnt]
OUTPUT_DIR: output/street_to_uavid/baselines/advent
