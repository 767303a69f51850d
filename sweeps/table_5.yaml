title: "Table 5: open vocabularies"
groups:
  - configs:
      DenseCLIP ResNet SYNTHIA: synthia_to_uavid/denseclip_r101
      DenseCLIP ResNet GTA: gta5_to_uavid/denseclip_r101
      DenseCLIP ViT SYNTHIA: synthia_to_uavid/denseclip_vit
      DenseCLIP ViT GTA: gta5_to_uavid/denseclip_vit
      FreeSeg SYNTHIA: synthia_to_uavid/freeseg
      FreeSeg GTA: gta5_to_uavid/freeseg
    overrides:
      source only: {}
      AdvEnt: {ADAPTATION.METHODS: [AdvEnt]}
      SAC: {ADAPTATION.METHODS: [SAC]}
      cross-view: {ADAPTATION.METHODS: [CrossView]}
  - configs:
      EAGLE SYNTHIA: synthia_to_uavid/eagle_r101
      EAGLE GTA: gta5_to_uavid/eagle_r101
    overrides:
      no view condition: {MODEL.PROMPTS.VIEW_CONDITION: False}
      view condition: {}
  - configs: {Supervised: uavid/eagle_supervised}
    overrides:
      five classes: {DATASETS.CLASSES: [road, building, car, tree, person]}
      six classes: {}
