title: AST from KITTI to CamVid
groups:
  - configs:
      Source only: kitti_to_camvid/source_only
      AST: kitti_to_camvid/ast
  - configs:
      AST: kitti_to_camvid/ast
    overrides:
      Sim alone: {MODEL.AST.NORM_LAYER: ""}
      Norm alone: {MODEL.AST.SIM_LAYER: ""}
      farthest of 8: {ADAPTATION.AST.PAIRS: farthest, ADAPTATION.AST.CANDIDATES: 8}
      as in the paper:
        MODEL.AST: {SIM_LAYER: layer1, NORM_LAYER: layer2, LATENT_DIM: 64, KEEP_RESIDUAL: False}
        ADAPTATION.AST: {STAGES: [0.3, 0.31, 0.55], PAIRS: farthest, THRESHOLD: 0.0}
