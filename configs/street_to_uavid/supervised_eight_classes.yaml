# UAVid's own classes. Clutter is scored, so there is no `other`.
_BASE_: supervised.yaml
DATASETS:
  CLASSES: [clutter, building, road, tree, low vegetation, moving car, static car, human]
  ADD_OTHER: False
OUTPUT_DIR: output/street_to_uavid/supervised_eight_classes
