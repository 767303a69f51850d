title: "Table 6: seen and unseen classes"
groups:
  - configs:
      DenseCLIP ResNet SYNTHIA: synthia_to_uavid/denseclip_r101
      DenseCLIP ResNet GTA: gta5_to_uavid/denseclip_r101
      DenseCLIP ViT SYNTHIA: synthia_to_uavid/denseclip_vit
      DenseCLIP ViT GTA: gta5_to_uavid/denseclip_vit
      FreeSeg SYNTHIA: synthia_to_uavid/freeseg
      FreeSeg GTA: gta5_to_uavid/freeseg
    overrides:
      AdvEnt: {DATASETS.UNSEEN: [tree, person], ADAPTATION.METHODS: [AdvEnt]}
      SAC: {DATASETS.UNSEEN: [tree, person], ADAPTATION.METHODS: [SAC]}
      cross-view: {DATASETS.UNSEEN: [tree, person], ADAPTATION.METHODS: [CrossView]}
  - configs:
      EAGLE SYNTHIA: synthia_to_uavid/eagle_r101
      EAGLE GTA: gta5_to_uavid/eagle_r101
    overrides:
      no view condition: {DATASETS.UNSEEN: [tree, person], MODEL.PROMPTS.VIEW_CONDITION: False}
      view condition: {DATASETS.UNSEEN: [tree, person]}
  # These train on all classes. Their seen and unseen means follow from the classes' scores.
  - configs: {Supervised: uavid/eagle_supervised}
    overrides:
      five classes: {DATASETS.CLASSES: [road, building, car, tree, person]}
      six classes: {}
