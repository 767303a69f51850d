title: EAGLE's ablations on the street benchmark, at one small budget
groups:
  - configs:
      ResNet-18: street_to_uavid/baselines/source_only
    overrides:
      source only: {}
      target passed through: {ADAPTATION.METHODS: [TargetStatistics]}
      Euclidean: {ADAPTATION.METHODS: [CrossView], ADAPTATION.CROSS_VIEW.METRIC: euclidean}
      geodesic: {ADAPTATION.METHODS: [CrossView]}
      geodesic with the memory bank: {ADAPTATION.METHODS: [CrossView], ADAPTATION.CROSS_VIEW.MEMORY_BANK: 257}
    seeds: [0, 1, 2]
  - configs:
      DeepLabV2: street_to_uavid/baselines/deeplab
      DAFormer: street_to_uavid/baselines/daformer_network
    overrides:
      source only: {}
      geodesic: {ADAPTATION.METHODS: [CrossView]}
  - configs:
      EAGLE: street_to_uavid/baselines/eagle
    overrides:
      α 0.5: {ADAPTATION.CROSS_VIEW.ALPHA: 0.5}
      α 2.0: {ADAPTATION.CROSS_VIEW.ALPHA: 2.0}
      dimension 96: {ADAPTATION.CROSS_VIEW.SUBSPACE_DIM: 96}
      dimension 512: {ADAPTATION.CROSS_VIEW.SUBSPACE_DIM: 512}
      batch 4: {SOLVER.IMS_PER_BATCH: 4}
      batch 16: {SOLVER.IMS_PER_BATCH: 16}
