title: The open networks on the street benchmark, at one small budget
groups:
  - configs:
      FreeSeg: street_to_uavid/open/freeseg
      DenseCLIP: street_to_uavid/open/denseclip
      EAGLE: street_to_uavid/open/eagle
    overrides:
      source only: {}
      cross-view: {ADAPTATION.METHODS: [CrossView]}
  - configs:
      EAGLE without the view condition: street_to_uavid/open/eagle
    overrides:
      source only: {MODEL.PROMPTS.VIEW_CONDITION: False}
      cross-view: {MODEL.PROMPTS.VIEW_CONDITION: False, ADAPTATION.METHODS: [CrossView]}
  - configs:
      EAGLE: street_to_uavid/open/eagle
    overrides:
      γ 0.5: {ADAPTATION.METHODS: [CrossView], ADAPTATION.CROSS_VIEW.GAMMA: 0.5}
      γ 2.0: {ADAPTATION.METHODS: [CrossView], ADAPTATION.CROSS_VIEW.GAMMA: 2.0}
