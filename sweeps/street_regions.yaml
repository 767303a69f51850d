title: The constraint between regions on the street benchmark, with its controls
groups:
  - configs:
      ResNet-18: street_to_uavid/baselines/eagle_regions
    overrides:
      target passed through: {ADAPTATION.METHODS: [TargetStatistics]}
      geodesic: {}
    seeds: [0, 1, 2]
  - configs:
      ResNet-18: street_to_uavid/baselines/eagle_regions
    overrides:
      cosine: {ADAPTATION.REGIONS.METRIC: cosine}
      joint PCA: {ADAPTATION.REGIONS.METRIC: joint_pca}
      pseudo-labels: {ADAPTATION.REGIONS.METRIC: probe}
  - configs:
      ResNet-18, the paper's form: street_to_uavid/baselines/eagle_paper
