_BASE_: source_only.yaml
MODEL:
  AST: {SIM_LAYER: layer1, NORM_LAYER: layer2}
ADAPTATION:
  METHODS: [AST]
  AST: {STAGES: [0.3, 0.31, 0.5]}
TEST:
  TILE_SIZE: 160
  TILE_OVERLAP: 0.1
OUTPUT_DIR: output/street_to_uavid/baselines/ast
