title: "Table 8: the batch size"
groups:
  - configs:
      SYNTHIA: synthia_to_uavid/eagle_r101
      GTA: gta5_to_uavid/eagle_r101
    overrides:
      batch 4: {SOLVER.IMS_PER_BATCH: 4}
      batch 8: {SOLVER.IMS_PER_BATCH: 8}
      batch 16: {SOLVER.IMS_PER_BATCH: 16}
