"""`transformers`' Mask2Former, holding the very weights of a closed-set EAGLE with ResNet-50."""

import re

import torch
import transformers
from detectron2.config import CfgNode
from torch import Tensor, nn
from transformers import Mask2FormerConfig, Mask2FormerForUniversalSegmentation, ResNetConfig

from eagle_d2.modeling import Segmenter

_BACKBONE = "model.pixel_level_module.encoder."
_PIXELS = "model.pixel_level_module.decoder."
_QUERIES = "model.transformer_module."

# Applied in order to each of our names.
_RENAMES = [
    (r"^backbone\.model\.conv1", _BACKBONE + "embedder.embedder.convolution"),
    (r"^backbone\.model\.bn1", _BACKBONE + "embedder.embedder.normalization"),
    *(
        (rf"^backbone\.model\.layer{n + 1}", f"{_BACKBONE}encoder.stages.{n}.layers")
        for n in range(4)
    ),
    *((rf"\.conv{n + 1}\.", f".layer.{n}.convolution.") for n in range(3)),
    *((rf"\.bn{n + 1}\.", f".layer.{n}.normalization.") for n in range(3)),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
    (r"^pixel_decoder\.projections", _PIXELS + "input_projections"),
    (r"^pixel_decoder\.level_codes\.weight", _PIXELS + "level_embed"),
    (r"^pixel_decoder\.layers\.(\d+)\.norm", _PIXELS + r"encoder.layers.\1.self_attn_layer_norm"),
    (r"^pixel_decoder\.layers", _PIXELS + "encoder.layers"),
    (r"^pixel_decoder\.lateral", _PIXELS + "adapter_1"),
    (r"^pixel_decoder\.smooth", _PIXELS + "layer_1"),
    (r"^pixel_decoder\.", _PIXELS),
    (r"\.attention\.weights", ".self_attn.attention_weights"),
    (r"\.attention\.(value|output)", r".self_attn.\1_proj"),
    (r"\.attention\.", ".self_attn."),
    (r"feed_forward\.expand", "fc1"),
    (r"feed_forward\.reduce", "fc2"),
    (r"feed_forward\.norm", "final_layer_norm"),
    (r"^query_decoder\.query_features", _QUERIES + "queries_features"),
    (r"^query_decoder\.query_positions", _QUERIES + "queries_embedder"),
    (r"^query_decoder\.level_codes", _QUERIES + "level_embed"),
    (r"^query_decoder\.norm", _QUERIES + "decoder.layernorm"),
    *(
        (
            rf"^query_decoder\.mask_head\.{2 * n}",
            f"{_QUERIES}decoder.mask_predictor.mask_embedder.{n}.0",
        )
        for n in range(3)
    ),
    (r"^query_decoder\.", _QUERIES + "decoder."),
    (r"(self|cross)_attention\.norm", r"\1_attn_layer_norm"),
    (r"(self|cross)_attention\.output", r"\1_attn.out_proj"),
    (r"(self|cross)_attention\.([qkv])[a-z]+", r"\1_attn.\2_proj"),
    (r"^classifier", "class_predictor"),
]


def build_peer(cfg: CfgNode, class_count: int) -> Mask2FormerForUniversalSegmentation:
    """In training mode, with its batch norms frozen as ours are."""
    transformers.logging.set_verbosity_error()  # it warns of any backbone but Swin
    head = cfg.MODEL.MASK_FORMER
    config = Mask2FormerConfig(
        backbone_config=ResNetConfig(out_features=[f"stage{n}" for n in range(1, 5)]),
        feature_size=head.HIDDEN_DIM,
        mask_feature_size=head.HIDDEN_DIM,
        hidden_dim=head.HIDDEN_DIM,
        encoder_feedforward_dim=head.ENCODER_FEEDFORWARD_DIM,
        encoder_layers=head.ENCODER_LAYERS,
        decoder_layers=head.DECODER_LAYERS + 1,  # it counts the initial queries
        num_attention_heads=head.NUM_HEADS,
        dim_feedforward=head.DECODER_FEEDFORWARD_DIM,
        num_queries=head.NUM_QUERIES,
        train_num_points=head.NUM_POINTS,
        num_labels=class_count,
    )
    peer = Mask2FormerForUniversalSegmentation(config).train()
    for module in peer.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.eval().requires_grad_(False)
    return peer


def peer_state_dict(model: Segmenter) -> dict[str, Tensor]:
    """Our weights under the peer's names and in its shapes."""
    state = {}
    for name, tensor in model.state_dict().items():
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
        state[name] = tensor
    for name in list(state):
        if "x_offsets" in name:
            axes = [state.pop(name.replace("x_offsets", f"{axis}_offsets")) for axis in "xy"]
            state[name.replace("x_offsets", "sampling_offsets")] = torch.stack(axes, 1).flatten(
                0, 1
            )
        elif "cross_attn.q_proj." in name:
            parts = [state.pop(name.replace("q_proj", f"{part}_proj")) for part in "qkv"]
            state[name.replace("q_proj.", "in_proj_")] = torch.cat(parts)
    state[_PIXELS + "mask_projection.weight"] = state[_PIXELS + "mask_projection.weight"][
        ..., None, None
    ]
    state["criterion.empty_weight"] = torch.tensor([1.0] * len(model.classes) + [0.1])
    return state


def peer_targets(labels: Tensor) -> dict[str, list[Tensor]]:
    """Class indices (B, H, W) as the peer takes them: one mask for each class present."""
    classes = [image.unique().long() for image in labels]
    masks = [
        (image == ids[:, None, None]).float() for image, ids in zip(labels, classes, strict=True)
    ]
    return {"class_labels": classes, "mask_labels": masks}
