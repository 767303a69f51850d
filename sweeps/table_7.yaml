title: "Table 7: from BDD100K"
groups:
  - configs:
      DeepLab: bdd100k_to_uavid/deeplab
    overrides:
      no adaptation: {}
      BiMaL: {ADAPTATION.METHODS: [BiMaL]}
      polar transform: {TEST.POLAR: True}
      EAGLE: {ADAPTATION.METHODS: [CrossView]}
  - configs:
      DAFormer: bdd100k_to_uavid/daformer
    overrides:
      self-training: {ADAPTATION.METHODS: [DAFormerTraining]}
      EAGLE: {ADAPTATION.METHODS: [CrossView]}
  - configs:
      DenseCLIP: bdd100k_to_uavid/denseclip_vit
      FreeSeg: bdd100k_to_uavid/freeseg
      EAGLE: bdd100k_to_uavid/eagle_r101
    overrides:
      cross-view: {ADAPTATION.METHODS: [CrossView]}
