# The head of best.yaml. At test time, frozen SigLIP 2 shares its classes out among any names.
_BASE_: best.yaml
MODEL:
  META_ARCHITECTURE: NamingNet
  PROMPTS:
    CLIP_MODEL: ViT-B-16-SigLIP2-512
    CLIP_WEIGHTS: webli
    TEMPLATES: ["an aerial photo of {}", "a photo of a {}"]
OUTPUT_DIR: output/street_to_uavid/open_vocab
