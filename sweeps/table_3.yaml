title: "Table 3: α, γ and the subspace dimension"
groups:
  - configs:
      SYNTHIA: synthia_to_uavid/eagle_r101
      GTA: gta5_to_uavid/eagle_r101
    overrides:
      α 0.5: {ADAPTATION.CROSS_VIEW.ALPHA: 0.5}
      α 1.0: {ADAPTATION.CROSS_VIEW.ALPHA: 1.0}
      α 1.5: {ADAPTATION.CROSS_VIEW.ALPHA: 1.5}
      α 2.0: {ADAPTATION.CROSS_VIEW.ALPHA: 2.0}
      γ 0.5: {ADAPTATION.CROSS_VIEW.GAMMA: 0.5}
      γ 1.0: {ADAPTATION.CROSS_VIEW.GAMMA: 1.0}
      γ 1.5: {ADAPTATION.CROSS_VIEW.GAMMA: 1.5}
      γ 2.0: {ADAPTATION.CROSS_VIEW.GAMMA: 2.0}
      dimension 96: {ADAPTATION.CROSS_VIEW.SUBSPACE_DIM: 96}
      dimension 128: {ADAPTATION.CROSS_VIEW.SUBSPACE_DIM: 128}
      dimension 256: {ADAPTATION.CROSS_VIEW.SUBSPACE_DIM: 256}
      dimension 512: {ADAPTATION.CROSS_VIEW.SUBSPACE_DIM: 512}
