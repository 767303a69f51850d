# A frozen DINOv2-S under a Mask2Former head that is small enough to train on two CPU cores.
_BASE_: Base-Street.yaml
MODEL:
  TIMM:
    NAME: vit_small_patch14_reg4_dinov2.lvd142m
    FROZEN: True
    PYRAMID_CHANNELS: 128
  MASK_FORMER:
    HIDDEN_DIM: 128
    NUM_HEADS: 4
    NUM_QUERIES: 20
    ENCODER_LAYERS: 2
    ENCODER_FEEDFORWARD_DIM: 256
    DECODER_LAYERS: 3
    DECODER_FEEDFORWARD_DIM: 512
    NUM_POINTS: 2048
  PROMPTS:
    INTERACTION_DIM: 512
    SWAP_PERIOD: 2  # so that the drone prompts are trained on true labels too
ADAPTATION:
  REGIONS:
    START: 0.3  # a step without drone crops takes half the time
    WEIGHT: 4.0  # as the source's loss is summed over four outputs of the decoder
  CROSS_VIEW:
    VECTOR_SIZE: [56, 56]
    MEMORY_BANK: 257  # spans 256 directions
INPUT:
  ROTATION: 180.0  # or the network learns that roads lie at the bottom of a frame
SOLVER:
  IMS_PER_BATCH: 8
  BASE_LR: 0.0005
  WARMUP_ITERS: 30
  CHECKPOINT_PERIOD: 200
DATALOADER:
  NUM_WORKERS: 1
