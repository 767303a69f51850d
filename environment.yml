# The interpreter that `make env` builds on. The libraries are in pyproject.toml.
name: eagle_d2
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip>=25.1
