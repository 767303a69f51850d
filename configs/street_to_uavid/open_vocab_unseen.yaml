# Table 6's protocol. Training gets neither the labels nor the names of tree and person.
_BASE_: open/detail_net.yaml
DATASETS:
  UNSEEN: [tree, person]
SOLVER:
  MAX_ITER: 1000
OUTPUT_DIR: output/street_to_uavid/open_vocab_unseen
