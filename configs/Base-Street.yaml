# The data of the street benchmark.
DATASETS:
  # KITTI is drawn four times as often: CamVid has no terrain, and calls grass a tree.
  TRAIN:
    [kitti_semantics_train, kitti_semantics_train, kitti_semantics_train, kitti_semantics_train,
     camvid_train, camvid_val, camvid_test, bdd100k_train, bdd100k_val]
  TARGET: [uavid_small_train, uavid_small_unlabelled]
  TEST: [uavid_small_dev]
