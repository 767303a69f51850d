_BASE_: source_only.yaml
ADAPTATION:
  METHODS: [RegionCrossView]
OUTPUT_DIR: output/street_to_uavid/baselines/eagle_regions
