title: "Table 1: the cross-view loss and the prompts"
groups:
  - configs:
      SYNTHIA: synthia_to_uavid/eagle_r101
      GTA: gta5_to_uavid/eagle_r101
    overrides:
      no prompts: {MODEL.PROMPTS.ENABLED: False, ADAPTATION.METHODS: []}
      no prompts + cross-view: {MODEL.PROMPTS.ENABLED: False}
      prompts: {MODEL.PROMPTS.VIEW_CONDITION: False, ADAPTATION.METHODS: []}
      prompts + cross-view: {MODEL.PROMPTS.VIEW_CONDITION: False}
      prompts + cross-view + view condition: {}
  - configs: {No prompts Supervised: uavid/eagle_supervised}
    overrides:
      five classes: {DATASETS.CLASSES: [road, building, car, tree, person], MODEL.PROMPTS.ENABLED: False}
      six classes: {MODEL.PROMPTS.ENABLED: False}
  - configs: {Supervised: uavid/eagle_supervised}
    overrides:
      five classes: {DATASETS.CLASSES: [road, building, car, tree, person]}
      six classes: {}
