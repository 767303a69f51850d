# DAFormer's network and solver, on the paper's crops. Without adaptation.
_BASE_: Base-Paper.yaml
MODEL:
  META_ARCHITECTURE: DAFormer
  BACKBONE:
    NAME: MiT
ADAPTATION:
  METHODS: []
SOLVER:
  BASE_LR: 0.0006  # of the decoder
  WEIGHT_DECAY: 0.01
  WARMUP_ITERS: 1500
  POLY_POWER: 1.0
  MAX_GRADIENT_NORM: 0.0
