title: "Table 4: adaptation methods, without prompts"
groups:
  - configs:
      DeepLab SYNTHIA: synthia_to_uavid/deeplab
      DeepLab GTA: gta5_to_uavid/deeplab
    overrides:
      AdvEnt: {ADAPTATION.METHODS: [AdvEnt]}
      polar transform: {TEST.POLAR: True}
      BiMaL: {ADAPTATION.METHODS: [BiMaL]}
      SAC: {ADAPTATION.METHODS: [SAC]}
      ProDA: {ADAPTATION.METHODS: [ProDA]}
      CROVIA: {ADAPTATION.METHODS: [CROVIA]}
      EAGLE: {ADAPTATION.METHODS: [CrossView]}
  - configs:
      DeepLab SYNTHIA: synthia_to_uavid/deeplab
    overrides:
      DADA: {ADAPTATION.METHODS: [DADA], MODEL.DEEPLAB.DEPTH: True}
  - configs: {DeepLab Supervised: uavid/deeplab_supervised}
    overrides:
      five classes: {DATASETS.CLASSES: [road, building, car, tree, person]}
      six classes: {}
  - configs:
      DAFormer SYNTHIA: synthia_to_uavid/daformer
      DAFormer GTA: gta5_to_uavid/daformer
    overrides:
      self-training: {ADAPTATION.METHODS: [DAFormerTraining]}
      MIC: {ADAPTATION.METHODS: [MIC]}
      CROVIA: {ADAPTATION.METHODS: [CROVIA]}
      EAGLE: {ADAPTATION.METHODS: [CrossView]}
  - configs: {DAFormer Supervised: uavid/daformer_supervised}
    overrides:
      five classes: {DATASETS.CLASSES: [road, building, car, tree, person]}
      six classes: {}
  - configs:
      Mask2Former SYNTHIA: synthia_to_uavid/eagle_r101
      Mask2Former GTA: gta5_to_uavid/eagle_r101
    overrides:
      EAGLE: {MODEL.PROMPTS.ENABLED: False}
  - configs: {Mask2Former Supervised: uavid/eagle_supervised}
    overrides:
      five classes: {DATASETS.CLASSES: [road, building, car, tree, person], MODEL.PROMPTS.ENABLED: False}
      six classes: {MODEL.PROMPTS.ENABLED: False}
