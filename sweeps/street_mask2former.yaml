title: EAGLE's network on the street benchmark
groups:
  - configs:
      source only: street_to_uavid/source_only
      constraint between regions: street_to_uavid/eagle
    overrides:
      cached crops:
        DATALOADER.CROP_POOL: 1600
        DATALOADER.NUM_WORKERS: 0
        MODEL.TIMM.CACHE_FEATURES: True
        TEST.CACHE_FEATURES: True
