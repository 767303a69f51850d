title: AST from KITTI to CamVid
groups:
  - configs:
      Source only: kitti_to_camvid/source_only
      AST: kitti_to_camvid/ast
    overrides:
      600 steps: {}
      1500 steps: {SOLVER.MAX_ITER: 1500}
  - configs:
      AST: kitti_to_camvid/ast
    overrides:
      random pairs: {ADAPTATION.AST.PAIRS: random}
      farthest of all: {ADAPTATION.AST.CANDIDATES: 0}
      Sim alone: {MODEL.AST.NORM_LAYER: ""}
      Norm alone: {MODEL.AST.SIM_LAYER: ""}
