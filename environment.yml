# `make env` builds this, with the cpu or cuda builds of detectron2 and pytorch.
name: eagle_d2
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - detectron2=0.6
  - pytorch=2.10
  - fvcore
  - open-clip-torch
  - timm
  - torchvision
  - transformers>=5,<6
  - numpy
  - scipy
  - py-opencv=*=headless*
  - pycocotools
  - safetensors
  - tensorboard
  - tqdm
  - av
  - jinja2
  - matplotlib-base
  - onnx
  - onnxscript
  - onnxruntime=*=*cpu*
  - pip
  - pytest
  - pytest-xdist
  - hypothesis
  - ruff
  - mypy
  - types-pyyaml
