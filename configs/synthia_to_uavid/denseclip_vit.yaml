_BASE_: denseclip_r101.yaml
MODEL:
  PROMPTS: {CLIP_MODEL: ViT-B-16-quickgelu}
OUTPUT_DIR: output/synthia_to_uavid/denseclip_vit
