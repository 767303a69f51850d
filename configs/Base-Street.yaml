# The data of the street benchmark.
DATASETS:
  TRAIN: [kitti_semantics_train, camvid_train, camvid_val, camvid_test, bdd100k_train, bdd100k_val]
  TRAIN_OPTIONS:  # CamVid has no terrain, and calls grass a tree
    - {NAME: kitti_semantics_train, WEIGHT: 4}
  TARGET: [uavid_small_train, uavid_small_unlabelled]
  TEST: [uavid_small_dev]
