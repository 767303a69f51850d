title: "Table 2: backbones and metrics"
groups:
  - configs:
      ResNet SYNTHIA: synthia_to_uavid/eagle_r101
      ResNet GTA: gta5_to_uavid/eagle_r101
      Swin SYNTHIA: synthia_to_uavid/eagle_swin
      Swin GTA: gta5_to_uavid/eagle_swin
    overrides:
      Euclidean: {ADAPTATION.CROSS_VIEW.METRIC: euclidean}
      geodesic: {}
