# The floor of best.yaml: the same network and steps, with no drone frame.
_BASE_: best.yaml
ADAPTATION:
  METHODS: []
OUTPUT_DIR: output/street_to_uavid/best_source_only
