_BASE_: source_only.yaml
ADAPTATION:
  METHODS: [RegionCrossView]
  REGIONS:
    WEIGHT: 2.0  # as the source has two losses
DATALOADER:
  CROP_POOL: 2800  # each crop still comes once, but all seeds share the encoder's work
OUTPUT_DIR: output/street_to_uavid/baselines/eagle_regions
