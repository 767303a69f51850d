# With the settings that suit kitti_to_camvid/ast.yaml.
_BASE_: source_only.yaml
MODEL:
  AST: {SIM_LAYER: maxpool, NORM_LAYER: layer1, LATENT_DIM: 2, KEEP_RESIDUAL: True}
ADAPTATION:
  METHODS: [AST]
  AST: {STAGES: [0.45, 0.46, 0.5], PAIRS: random, THRESHOLD: 0.8}
TEST:
  TILE_SIZE: 160
  TILE_OVERLAP: 0.1
OUTPUT_DIR: output/street_to_uavid/baselines/ast
