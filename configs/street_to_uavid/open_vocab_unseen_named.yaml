# Table 6's protocol, where training knows the names of tree and person, but gets none of their labels.
_BASE_: open_vocab_unseen.yaml
DATASETS:
  UNSEEN_NAMES_KNOWN: True
ADAPTATION:
  METHODS: [ClipNaming, SelfTraining]
OUTPUT_DIR: output/street_to_uavid/open_vocab_unseen_named
