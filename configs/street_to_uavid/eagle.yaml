# EAGLE with our form of its constraint. baselines/eagle_paper.yaml has the paper's.
_BASE_: source_only.yaml
ADAPTATION:
  METHODS: [RegionCrossView]
OUTPUT_DIR: output/street_to_uavid/eagle
