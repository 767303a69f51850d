_BASE_: source_only.yaml
ADAPTATION:
  METHODS: [ProDA]
  ADVENT: {START: 0.35}  # of the warm-up's adversarial loss
OUTPUT_DIR: output/street_to_uavid/baselines/proda
