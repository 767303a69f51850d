_BASE_: source_only.yaml
MODEL:
  AST: {SIM_LAYER: layer1, NORM_LAYER: layer2}
ADAPTATION:
  METHODS: [AST]
  AST: {STAGES: [0.3, 0.31, 0.55]}
OUTPUT_DIR: output/kitti_to_camvid/ast
