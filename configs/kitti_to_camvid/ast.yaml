# Tuned for a short run. The sweep `camvid_ast` also has AST as its paper describes it.
_BASE_: source_only.yaml
MODEL:
  AST: {SIM_LAYER: maxpool, NORM_LAYER: layer1, LATENT_DIM: 2, KEEP_RESIDUAL: True}
ADAPTATION:
  METHODS: [AST]
  AST: {STAGES: [0.2, 0.21, 0.25], PAIRS: random, THRESHOLD: 0.8}
OUTPUT_DIR: output/kitti_to_camvid/ast
