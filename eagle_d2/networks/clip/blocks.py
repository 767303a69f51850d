"""CLIP's transformer blocks. `nn.MultiheadAttention`, which they hold, is slow under autocast."""

from typing import Any

from torch import Tensor
from torch.nn import functional as F


def attend(block: Any, tokens: Tensor, causal: bool = False, by_queries: bool = False) -> Tensor:
    """Tokens are (B, T, width). With `by_queries`, the queries serve as keys too."""
    attention = block.attn
    projected = F.linear(block.ln_1(tokens), attention.in_proj_weight, attention.in_proj_bias)
    query, key, value = projected.unflatten(-1, (3, attention.num_heads, -1)).permute(2, 0, 3, 1, 4)
    keys = query if by_queries else key
    attended = F.scaled_dot_product_attention(query, keys, value, is_causal=causal)
    return attention.out_proj(attended.transpose(1, 2).flatten(2))


def run_block(block: Any, tokens: Tensor, causal: bool = False, drop: float = 0) -> Tensor:
    from timm.layers import drop_path  # slow to import, and only CLIP needs it

    tokens = tokens + drop_path(block.ls_1(attend(block, tokens, causal)), drop, block.training)
    return tokens + drop_path(block.ls_2(block.mlp(block.ln_2(tokens))), drop, block.training)
