# FreeSeg at the paper's sizes, without adaptation or a view condition.
_BASE_: Base-Paper.yaml
MODEL:
  META_ARCHITECTURE: FreeSeg
  PROMPTS: {VIEW_CONDITION: False}
ADAPTATION:
  METHODS: []
SOLVER:
  MAX_ITER: 50000  # a fifth of them for the prompts
