# The floor of self_trained.yaml: the same network and steps, with no drone frame.
_BASE_: self_trained.yaml
ADAPTATION:
  METHODS: []
OUTPUT_DIR: output/street_to_uavid/best_source_only
